package metacontroller

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// secrets are the values of credentials.
type secrets struct{ ca, cert, key, token, username, password string }

// source is where one of the secrets is kept.
type source struct {
	field, resource string
	objectRef
	key  string
	into *string
}

// sources lists what has to be read to fill s.
func (c credentials) sources(s *secrets) (all []source) {
	add := func(field, resource string, ref objectRef, key string, into *string) {
		all = append(all, source{field, resource, ref, key, into})
	}
	if ca := c.CABundle; ca != nil && ca.SecretRef != nil {
		add("caBundle.secretRef", "secrets", ca.SecretRef.objectRef, cmp.Or(ca.SecretRef.Key, "ca.crt"), &s.ca)
	}
	if ca := c.CABundle; ca != nil && ca.ConfigMapRef != nil {
		add("caBundle.configMapRef", "configmaps", ca.ConfigMapRef.objectRef, cmp.Or(ca.ConfigMapRef.Key, "ca.crt"), &s.ca)
	}
	if pair := c.ClientTLS; pair != nil {
		add("clientTLS.secretRef", "secrets", pair.SecretRef, cmp.Or(pair.CertKey, "tls.crt"), &s.cert)
		add("clientTLS.secretRef", "secrets", pair.SecretRef, cmp.Or(pair.PrivateKeyKey, "tls.key"), &s.key)
	}
	if auth := c.Authorization; auth != nil {
		add("authorization.secretRef", "secrets", auth.SecretRef.objectRef, auth.SecretRef.Key, &s.token)
	}
	if auth := c.BasicAuth; auth != nil {
		add("basicAuth.secretRef", "secrets", auth.SecretRef, cmp.Or(auth.UsernameKey, "username"), &s.username)
		add("basicAuth.secretRef", "secrets", auth.SecretRef, cmp.Or(auth.PasswordKey, "password"), &s.password)
	}
	return all
}

func (c credentials) check() error {
	if c.Authorization != nil && c.BasicAuth != nil {
		return errors.New("it has both authorization and basicAuth: keep one")
	}
	if ca := c.CABundle; ca != nil {
		hasRef := ca.SecretRef != nil || ca.ConfigMapRef != nil
		if hasRef == (ca.Inline != "") || ca.SecretRef != nil && ca.ConfigMapRef != nil {
			return errors.New("caBundle needs exactly one of inline, secretRef and configMapRef")
		}
		if _, err := (secrets{ca: ca.Inline}).tlsConfig(); err != nil {
			return err
		}
	}
	for _, from := range c.sources(&secrets{}) {
		if from.Name == "" || from.Namespace == "" || from.key == "" {
			return fmt.Errorf("%s lacks its name, namespace or key: add it", from.field)
		}
	}
	return nil
}

func (c credentials) permissions() (rules []rbacv1.PolicyRule) {
	for _, from := range c.sources(&secrets{}) {
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{from.resource}, ResourceNames: []string{from.Name}, Verbs: []string{"get"}})
	}
	return rules
}

func (c credentials) read(ctx context.Context, cluster client.Reader) (secrets, error) {
	var s secrets
	if c.CABundle != nil {
		s.ca = c.CABundle.Inline
	}
	for _, from := range c.sources(&s) {
		if err := from.read(ctx, cluster); err != nil {
			return secrets{}, fmt.Errorf("read %s %s/%s: %w", from.field, from.Namespace, from.Name, err)
		}
	}
	return s, nil
}

func (s source) read(ctx context.Context, cluster client.Reader) (err error) {
	name := client.ObjectKey{Namespace: s.Namespace, Name: s.Name}
	if s.resource == "secrets" {
		var secret corev1.Secret
		err = cluster.Get(ctx, name, &secret)
		*s.into = string(secret.Data[s.key])
	} else {
		var configMap corev1.ConfigMap
		err = cluster.Get(ctx, name, &configMap)
		*s.into = cmp.Or(configMap.Data[s.key], string(configMap.BinaryData[s.key]))
	}
	if err == nil && *s.into == "" {
		err = fmt.Errorf("its key %q is missing or empty: add it", s.key)
	}
	return err
}

// header is the value of the Authorization header, or "".
func (c credentials) header(s secrets) string {
	switch {
	case c.Authorization != nil:
		return cmp.Or(c.Authorization.Type, "Bearer") + " " + strings.TrimSpace(s.token)
	case c.BasicAuth != nil:
		pair := strings.TrimRight(s.username, "\r\n") + ":" + strings.TrimRight(s.password, "\r\n")
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair))
	}
	return ""
}

func (s secrets) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.ca != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(s.ca)) {
			return nil, errors.New("caBundle holds no certificate: give it as PEM text, not base64")
		}
	}
	if s.cert != "" {
		pair, err := tls.X509KeyPair([]byte(s.cert), []byte(s.key))
		if err != nil {
			return nil, fmt.Errorf("clientTLS is no PEM certificate with its key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
