package runtime

import (
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/operator"
)

// Option configures an [Operator]. Under Main, a flag overrides its option.
type Option struct{ apply }

type apply = operator.Apply

// WithConfig names the cluster. By default it is found as kubectl finds it.
func WithConfig(config *rest.Config) Option {
	return Option{func(s *operator.Settings) { s.Config = config }}
}

// WithLogger replaces the default logger, which writes to standard error.
func WithLogger(log logr.Logger) Option {
	if log.GetSink() == nil { // logr.Discard, which must not be taken for "none given"
		log = logr.FromSlogHandler(slog.DiscardHandler)
	}
	return Option{func(s *operator.Settings) { s.Log = log }}
}

// WithScheme teaches Request.Client more types than the built-in ones.
func WithScheme(add ...func(*k8sruntime.Scheme) error) Option {
	return Option{func(s *operator.Settings) { s.Schemes = append(s.Schemes, add...) }}
}

// WithNamespaces serves only some namespaces: names, globs such as "team-*", and
// exclusions such as "!kube-*". Plain names need permissions only in those
// namespaces; a glob needs them across the cluster. The default is all.
func WithNamespaces(patterns ...string) Option {
	return Option{func(s *operator.Settings) { s.Namespaces = append(s.Namespaces, patterns...) }}
}

// WithNamespaceSelector serves only the namespaces that have these labels, in kubectl's
// selector syntax, as they change. Objects in other namespaces are left alone, but one
// that has the finalizer still gets its clean-up when it is deleted.
func WithNamespaceSelector(selector string) Option {
	return Option{func(s *operator.Settings) { s.NamespaceSelector = selector }}
}

// WithWorkers sets how many objects are handled at once. The default is 100.
func WithWorkers(n int) Option {
	return Option{func(s *operator.Settings) { s.Workers = n }}
}

// WithGracePeriod sets how long running handlers may go on once the operator is
// told to stop, before their contexts end. The default is 20 seconds.
func WithGracePeriod(d time.Duration) Option {
	return Option{func(s *operator.Settings) { s.Grace = d }}
}
