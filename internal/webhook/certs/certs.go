// Package certs supplies a webhook server's certificate, and the bundle that the
// API server must trust: from mounted files, or self-made and rotated.
package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gopf-dev/gopf/internal/data/textfile"
)

// Material is what a server needs at one moment.
type Material struct {
	Serving *tls.Certificate
	// Authorities is PEM, and empty if someone else tells the API server what to trust.
	Authorities []byte
	// overlaps is set if Authorities already covers what other replicas may serve.
	overlaps bool
}

// Source returns the current Material. It is called again and again, by one
// goroutine at a time.
type Source func(context.Context) (Material, error)

// keptAuthorities bounds the earlier authorities that stay trusted beside a mounted one.
const keptAuthorities = 2

// Bundle is what the API server should trust, given what it trusts now. Mounted
// files reach replicas at different times, so a new authority joins the last ones.
func (m Material) Bundle(trusted []byte, now time.Time) []byte {
	if m.overlaps {
		return m.Authorities
	}
	ours, theirs := parse(m.Authorities), parse(trusted)
	lacks := func(list []*x509.Certificate) func(*x509.Certificate) bool {
		return func(c *x509.Certificate) bool { return !slices.ContainsFunc(list, c.Equal) }
	}
	if !slices.ContainsFunc(ours, lacks(theirs)) {
		return trusted
	}
	theirs = slices.DeleteFunc(theirs, func(c *x509.Certificate) bool { return !lacks(ours)(c) || now.After(c.NotAfter) })
	var bundle []byte
	for _, c := range slices.Concat(ours, theirs[:min(len(theirs), keptAuthorities)]) {
		bundle = append(bundle, encode(c.Raw)...)
	}
	return bundle
}

func encode(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func parse(bundle []byte) (certificates []*x509.Certificate) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, c)
		}
	}
	return certificates
}

// Files names a mounted certificate and its key. ca.crt may be beside them.
type Files struct{ Dir, Certificate, Key string }

// Exist reports whether the certificate is there.
func (f Files) Exist() bool {
	_, err := os.Stat(filepath.Join(f.Dir, f.Certificate))
	return err == nil
}

// Mounted reads the files anew each time. Without a ca.crt, the certificate is its
// own authority if trustItself is set.
func Mounted(f Files, trustItself bool) Source {
	return func(context.Context) (Material, error) {
		pair, err := f.Pair()
		if err != nil {
			return Material{}, fmt.Errorf("cannot load the webhook certificate (%w): put %s and %s, in PEM, in %s", err, f.Certificate, f.Key, f.Dir)
		}
		m, authorities := Material{Serving: &pair}, filepath.Join(f.Dir, "ca.crt")
		switch m.Authorities, err = textfile.Read(authorities); {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return Material{}, err
		case len(m.Authorities) > 0 && len(parse(m.Authorities)) == 0:
			return Material{}, fmt.Errorf("%s holds no certificate: mend it or remove it", authorities)
		case len(m.Authorities) == 0 && trustItself:
			m.Authorities = encode(pair.Certificate[0])
		}
		return m, nil
	}
}

// Pair reads the certificate and its key.
func (f Files) Pair() (tls.Certificate, error) {
	certificate, err := textfile.Read(filepath.Join(f.Dir, f.Certificate))
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := textfile.Read(filepath.Join(f.Dir, f.Key))
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}
