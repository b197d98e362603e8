package fault

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"
)

// A template is a step without a time, which may also leave open what it acts on and how hard.

// Types lists every type of fault.
func Types() []string {
	names := make([]string, len(kinds))
	for i, k := range kinds {
		names[i] = k.name
	}
	return names
}

// Instant reports whether the fault is over once it is injected.
func (s Step) Instant() bool { return s.kind().instant }

// Evicts reports whether the fault removes cache entries.
func (s Step) Evicts() bool { return s.kind().evicts }

// Filled returns a template with the keys that its type needs and it lacks. id is the key to act on.
func (s Step) Filled(id string) Step {
	if s.rolls() && s.Every == 0 {
		s.Shard, s.ShardOf = nil, id
	}
	fill := s.kind().fill
	if fill != nil && (!s.checked() || Has(s.Type, DelaysReplica)) {
		fill(&s, id)
	}
	if s.Recover == 0 {
		s.SetDefaults()
	}
	return s
}

func fillShard(s *Step, id string) {
	if !s.picksShard() {
		s.ShardOf = id
	}
}

// Exceeds says how the step does more than a template allows, if it does. It may choose what the template leaves open,
// and do less than it states. A user's command does what it does, so its step chooses only what it cannot do without.
func (s Step) Exceeds(template Step) error {
	want := template.Filled(cmp.Or(s.ShardOf, s.Key))
	if len(template.Commands()) == 0 {
		want = s.chosenWithin(template)
	}
	if s.picksShard() && (template.rolls() || !template.picksShard() && template.Filled("any").picksShard()) {
		want.Shard, want.ShardOf = s.Shard, s.ShardOf
	}
	want.Name, want.At, want.For, want.Every, want.Times = s.Name, s.At, s.For, s.Every, s.Times
	want.Recover, s.Recover = cmp.Or(want.Recover, defaultRecover), cmp.Or(s.Recover, defaultRecover)
	if template.For != nil && !s.Instant() && (s.For == nil || *s.For > *template.For) {
		return fmt.Errorf("it lasts longer than the %s that %s allows", *template.For, template.Name)
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Step]()) {
		got, allowed := reflect.ValueOf(s).FieldByIndex(field.Index), reflect.ValueOf(want).FieldByIndex(field.Index)
		if !field.Anonymous && !reflect.DeepEqual(got.Interface(), allowed.Interface()) {
			return fmt.Errorf("its %s is not what %s allows", field.Tag.Get("yaml"), template.Name)
		}
	}
	return nil
}

// chosenWithin is the template with each choice of s that it allows.
func (s Step) chosenWithin(template Step) Step {
	want := template
	upTo := func(chosen, most time.Duration) time.Duration {
		if most == 0 || chosen > 0 && chosen <= most {
			return chosen
		}
		return most
	}
	want.Lag, want.QueryTime = upTo(s.Lag, template.Lag), upTo(s.QueryTime, template.QueryTime)
	want.Memory, want.Read, want.Replica = cmp.Or(template.Memory, s.Memory), cmp.Or(template.Read, s.Read), cmp.Or(template.Replica, s.Replica)
	if !template.picksShard() {
		want.Shard, want.ShardOf = s.Shard, s.ShardOf
	}
	if !template.namesKeys() && template.Pattern == "" || s.namesKeysOf(template) {
		want.Key, want.Keys, want.Top = s.Key, s.Keys, s.Top
	}
	return want
}

// namesKeysOf reports whether the step names keys, and only such as the other names in the same way.
func (s Step) namesKeysOf(other Step) bool {
	isForeign := func(id string) bool { return id != "" && id != other.Key && !slices.Contains(other.Keys, id) }
	return s.namesKeys() && s.Top <= other.Top && !isForeign(s.Key) && !slices.ContainsFunc(s.Keys, isForeign)
}
