package handler

import "github.com/gopf-dev/gopf/internal/registry"

// Observer follows a kind as a whole, for code that keeps a view of its own. Its
// functions are called one at a time, in the order of the watch, in every replica.
// They hold up the kind's cache, so they must not block. Any of them may be nil.
type Observer[T any] struct {
	// Put gets each new version of a matching object.
	Put func(*T)
	// Remove gets the last state of a deleted object, and each version of an object
	// that does not match, whether or not Put ever got it.
	Remove func(*T)
	// Listed says that Put has had every object: at the start, and after each gap in the watch.
	Listed func()
}

// Observe adds an observer. It takes filters as options, besides the kind's. It
// needs only the permission to read, and nothing waits for it.
func (k *Kind[T]) Observe(o Observer[T], opts ...Option) {
	settings := k.scope.NewHandler(registry.Caller(), registry.Index, "observer", unwrap(opts))
	k.scope.Kind.Observers = append(k.scope.Kind.Observers, observing[T]{o, settings})
}

// observing is the side of an Observer that the engine calls.
type observing[T any] struct {
	observer Observer[T]
	settings *registry.Handler
}

func (o observing[T]) See(subject registry.Subject, gone bool) (err error) {
	fn := o.observer.Remove
	if !gone {
		matches, err := o.settings.Filter.Matches(subject, o.settings.Codec)
		if err != nil {
			return err
		}
		if matches {
			fn = o.observer.Put
		}
	}
	if fn == nil {
		return nil
	}
	decoded, err := o.settings.Codec.Decode(subject.JSON())
	if err != nil {
		return err
	}
	defer registry.Recover("the observer at "+string(o.settings.Source), &err)
	fn(decoded.(*T))
	return nil
}

func (o observing[T]) Listed() (err error) {
	defer registry.Recover("the observer at "+string(o.settings.Source), &err)
	if o.observer.Listed != nil {
		o.observer.Listed()
	}
	return nil
}
