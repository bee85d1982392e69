package operator

func (o *Operator) validateTakeover() error {
	if o.Takeover == nil {
		return nil
	}
	return o.Takeover.Validate(o.Registry.Kinds)
}
