package runtime

import (
	"github.com/gopf-dev/gopf/internal/engine/kopf"
	"github.com/gopf-dev/gopf/internal/operator"
)

// KopfOption describes a Kopf operator that does not use Kopf's defaults.
type KopfOption struct{ apply func(*kopf.Settings) }

// TakeOverKopf goes on where a Kopf operator left off. On each object that a
// handler matches, it turns Kopf's stored progress into the operator's own, and
// then removes Kopf's annotations and finalizer. Stop the Kopf operator first.
func TakeOverKopf(opts ...KopfOption) Option {
	return Option{func(s *operator.Settings) {
		if s.Takeover == nil {
			s.Takeover = &kopf.Settings{Handlers: map[string][]string{}}
		}
		for _, opt := range opts {
			if opt.apply != nil {
				opt.apply(s.Takeover)
			}
		}
	}}
}

// KopfHandlers maps Kopf's handler ids to ours, or to "" for a handler that is gone.
// An id that is the same in both needs no entry, even if Kopf added a field to it.
// For an id that served several causes, give the option once for each.
func KopfHandlers(ids map[string]string) KopfOption {
	return KopfOption{func(s *kopf.Settings) {
		for theirs, ours := range ids {
			s.Handlers[theirs] = append(s.Handlers[theirs], ours)
		}
	}}
}

// KopfPrefix gives the prefix of Kopf's annotations. The default is "kopf.zalando.org".
func KopfPrefix(prefix string) KopfOption {
	return KopfOption{func(s *kopf.Settings) { s.Prefix = prefix }}
}

// KopfProgressPrefix gives the prefix of Kopf's progress storage, where that is not
// the prefix of its diff-base storage.
func KopfProgressPrefix(prefix string) KopfOption {
	return KopfOption{func(s *kopf.Settings) { s.ProgressPrefix = prefix }}
}

// KopfFinalizer gives Kopf's finalizer, which does not follow the prefix. The
// default is "kopf.zalando.org/KopfFinalizerMarker".
func KopfFinalizer(name string) KopfOption {
	return KopfOption{func(s *kopf.Settings) { s.Finalizer = name }}
}

// KopfHandledKey gives the key of Kopf's diff-base storage. The default is
// "last-handled-configuration".
func KopfHandledKey(key string) KopfOption {
	return KopfOption{func(s *kopf.Settings) { s.HandledKey = key }}
}

// KopfStatusField gives the field of status that Kopf's status storages use. The
// default is "kopf" under the default prefix, and none under any other.
func KopfStatusField(name string) KopfOption {
	return KopfOption{func(s *kopf.Settings) { s.StatusField = name }}
}

// KopfIgnoredFields gives the ignored_fields of Kopf's diff-base storage, which
// would otherwise look newly set.
func KopfIgnoredFields(paths ...string) KopfOption {
	return KopfOption{func(s *kopf.Settings) { s.Ignored = append(s.Ignored, paths...) }}
}
