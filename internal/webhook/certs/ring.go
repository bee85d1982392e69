package certs

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	lifetime = 365 * 24 * time.Hour
	// renewBefore is how long before a certificate expires its successor is made.
	renewBefore = lifetime / 3
	// notice is how long a successor is trusted before it is served.
	notice = time.Hour
	// backdating allows for an API server whose clock is behind.
	backdating = time.Hour
)

// A ring holds up to two self-signed certificates, each in PEM with its key.
type ring map[string][]byte

const older, newer = "older.pem", "newer.pem"

// turn renews the ring as needed, and picks the certificate to serve.
func (r ring) turn(hosts []string, now time.Time) (ring, Material, error) {
	next := ring{}
	var usable []*tls.Certificate
	keep := func(text []byte) {
		pair, err := tls.X509KeyPair(text, text)
		if err != nil || now.After(pair.Leaf.NotAfter) || slices.ContainsFunc(hosts, func(host string) bool { return pair.Leaf.VerifyHostname(host) != nil }) {
			return
		}
		if previous, full := next[newer]; full {
			next[older], usable = previous, usable[len(usable)-1:]
		}
		next[newer], usable = text, append(usable, &pair)
	}
	keep(r[older])
	keep(r[newer])
	if len(usable) == 0 || usable[len(usable)-1].Leaf.NotAfter.Sub(now) < renewBefore {
		text, err := issue(hosts, now)
		if err != nil {
			return nil, Material{}, fmt.Errorf("make a webhook certificate for %v: %w", hosts, err)
		}
		keep(text)
	}
	if len(usable) == 0 {
		return nil, Material{}, fmt.Errorf("no certificate can be valid for %v: use a host name or an IP address", hosts)
	}
	m := Material{Serving: usable[0], overlaps: true}
	for _, pair := range usable {
		m.Authorities = append(m.Authorities, encode(pair.Leaf.Raw)...)
		if now.Sub(pair.Leaf.NotBefore) > backdating+notice {
			m.Serving = pair
		}
	}
	return next, m, nil
}

// issue makes a certificate that is trusted directly, so no key can sign another.
func issue(hosts []string, now time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "gopf webhooks"}, NotBefore: now.Add(-backdating), NotAfter: now.Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, BasicConstraintsValid: true,
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	return append(encode(certificate), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes})...), err
}

// InMemory makes certificates for one process.
func InMemory(hosts []string, now func() time.Time) Source {
	var held ring
	return func(context.Context) (m Material, err error) {
		held, m, err = held.turn(hosts, now())
		return m, err
	}
}

// Shared makes certificates for all replicas, and keeps them in a Secret. Any
// replica may renew them: the resource version decides between two that try at once.
func Shared(c client.Client, name types.NamespacedName, hosts []string, now func() time.Time) Source {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return func(ctx context.Context) (m Material, err error) {
		err = retry.OnError(retry.DefaultRetry, lostRace, func() error {
			secret := &corev1.Secret{}
			if err := c.Get(ctx, name, secret); client.IgnoreNotFound(err) != nil {
				return err
			}
			var next ring
			if next, m, err = ring(secret.Data).turn(hosts, now()); err != nil {
				return err
			}
			if slices.Equal(next[older], secret.Data[older]) && slices.Equal(next[newer], secret.Data[newer]) {
				return nil
			}
			if secret.ResourceVersion == "" {
				secret.Namespace, secret.Name, secret.Data = name.Namespace, name.Name, next
				return c.Create(ctx, secret)
			}
			if secret.Data == nil {
				secret.Data = next
			}
			if _, kept := next[older]; !kept {
				delete(secret.Data, older)
			}
			maps.Copy(secret.Data, next)
			return c.Update(ctx, secret)
		})
		if err != nil {
			return Material{}, fmt.Errorf("cannot keep the webhook certificates in the Secret %s (%w): apply the output of the manifests command", name, err)
		}
		return m, nil
	}
}
