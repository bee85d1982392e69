package engine

// observe shows a life's newest version to the kind's observers, under the kind's lock.
func (k *kind) observe(l *life) {
	for _, observer := range k.Observers {
		if err := observer.See(l.object, l.ended || !l.selected); err != nil {
			k.objectLog(l.object).Error(k.hide(l.object, err), "Cannot observe the object")
		}
	}
}

// listed follows each listing that leaves the kind's cache complete.
func (k *kind) listed() {
	k.engine.checkIndexes()
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, observer := range k.Observers {
		if err := observer.Listed(); err != nil {
			k.log.Error(err, "An observer failed")
		}
	}
}
