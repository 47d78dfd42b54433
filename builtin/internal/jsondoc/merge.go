package jsondoc

// Merge applies a JSON Merge Patch. Both arguments are single JSON values.
func Merge(document, patch []byte) ([]byte, error) {
	target, err := parse(document)
	if err != nil {
		return nil, err
	}
	changes, err := parse(patch)
	if err != nil {
		return nil, err
	}
	return appendJSON(make([]byte, 0, len(document)+len(patch)), merge(target, changes)), nil
}

func merge(target, patch value) value {
	changes, ok := patch.(*object)
	if !ok {
		return patch
	}
	o, ok := target.(*object)
	if !ok {
		o = &object{}
	}
	for _, m := range changes.members {
		if m.value == null {
			o.remove(m.name)
			continue
		}
		m.value = merge(o.get(m.name), m.value)
		o.set(m)
	}
	return o
}
