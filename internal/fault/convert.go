package fault

import "reflect"

// ConvertSteps copies steps between Step and its public twin, chaos.Step, in either direction.
//
// Go cannot convert between the two, since each has its own Memory and Network. Copying by
// field name saves two lists of assignments, in which a new key could be forgotten. A test in
// package chaos holds the twins to the same fields.
func ConvertSteps[To, From any](steps []From) []To {
	if steps == nil {
		return nil
	}
	converted := make([]To, len(steps))
	for i := range steps {
		copyFields(reflect.ValueOf(&converted[i]).Elem(), reflect.ValueOf(steps[i]))
	}
	return converted
}

func copyFields(to, from reflect.Value) {
	if from.CanConvert(to.Type()) {
		to.Set(from.Convert(to.Type()))
		return
	}
	for field, value := range from.Fields() {
		copyFields(to.FieldByName(field.Name), value)
	}
}
