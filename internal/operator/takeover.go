package operator

func (o *Operator) validateTakeover() error { return nil }
