package report

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/results"
)

// Leftover is a change to the target that the run did not take back.
type Leftover struct {
	What, ByHand string
}

// NotUndone reports whether a fault or a key is known not to have been put back.
func (v *View) NotUndone() bool { return len(v.Leftovers(0)) > 0 }

// Leftovers lists faults first, and at most maxKeys keys one by one.
func (v *View) Leftovers(maxKeys int) []Leftover {
	var all []Leftover
	for _, s := range v.Steps {
		if s.leftBehind() {
			byHand := cmp.Or(s.ByHand, "look at the target, and take the fault back if it is there")
			all = append(all, Leftover{join(": ", s.nameAndType()+" may still be in force", s.Problem), byHand})
		}
	}
	for _, left := range v.End.NotUndone {
		all = append(all, Leftover{join(": ", left.Name+" was not taken back", left.Problem), left.ByHand})
	}
	keys := v.End.Unrestored
	for _, key := range keys[:min(len(keys), maxKeys)] {
		all = append(all, Leftover{join(": ", fmt.Sprintf("key %q was not restored", key.Key), key.Problem), journal.RestoreByHand(key)})
	}
	if more := len(keys) - maxKeys; more > 0 {
		all = append(all, Leftover{units.Counted(more, "more key") + " not restored", "set each back to its original, listed under unrestored in summary.json"})
	}
	// Without a journal, nothing says what became of a killed run's writes.
	if v.Recording.End == nil && v.AfterKill == nil && v.writes.byOutcome[results.Refused] < len(v.Recording.Writes) {
		all = append(all, Leftover{"the run was killed, so the keys that it wrote may still hold its values", "set them back to the values that the recording shows before the first write"})
	}
	return all
}

// RestoreLines says what became of the written keys: first the counts, and then whatever needs attention.
func RestoreLines(end results.End) []string {
	found, left := end.Restore, keysLeft(end)
	if found == nil {
		return []string{join(", ", units.Counted(end.Restored, "key")+" restored without a read-back", ifAny(left, "left"))}
	}
	lines := []string{join(", ", units.Counted(end.Restored, "key")+" restored and read back", ifAny(len(found.ChangedByOthers), "changed by others"), ifAny(left, "left"))}
	if len(found.ChangedByOthers) > 0 {
		lines = append(lines, "someone else changed "+someKeys(found.ChangedByOthers)+" meanwhile, and that was kept")
	}
	for _, damage := range found.Repaired[:min(len(found.Repaired), maxListed)] {
		lines = append(lines, DescribeRepair(damage))
	}
	if more := len(found.Repaired) - maxListed; more > 0 {
		lines = append(lines, units.Counted(more, "more key")+" needed such a repair")
	}
	if len(found.StillServed) > 0 {
		lines = append(lines, "a written value is still served by "+strings.Join(found.StillServed, ", ")+"; purge that cache, or give the route a purge that does")
	}
	if found.Unproven > 0 {
		lines = append(lines, "no route ever showed the writes to "+units.Counted(found.Unproven, "key")+": either they were not stored, or restore_from is cached")
	}
	return lines
}

// DescribeRepair says what a write damaged, and how to keep it from doing so.
func DescribeRepair(damage results.Damage) string {
	return fmt.Sprintf("the route %s also changed %s of %q, which was repaired; have its body send all that it replaces, or use a request that changes only the value",
		damage.Route, strings.Join(damage.Fields, ", "), damage.Key)
}

// keysLeft counts a key once, however many of its routes failed to restore it.
func keysLeft(end results.End) int {
	keys := map[string]bool{}
	for _, left := range end.Unrestored {
		keys[left.Key] = true
	}
	return len(keys)
}

func someKeys(keys []string) string {
	quoted := each(keys[:min(len(keys), maxListed)], func(key string) string { return fmt.Sprintf("%q", key) })
	return join(" and ", strings.Join(quoted, ", "), ifAny(max(len(keys)-maxListed, 0), "more"))
}

// restoreLines is empty for a run that had nothing to restore.
func (v *View) restoreLines() []string {
	end := v.End
	if end.Restored == 0 && len(end.Unrestored) == 0 && (end.Restore == nil || len(end.Restore.ChangedByOthers) == 0) {
		return nil
	}
	return RestoreLines(end)
}

var permissionFlag = regexp.MustCompile(`^--allow(=.*|-exec(=.*)?)?$`)

// UndoCommand is the command that undoes the run in dir, with the permissions of the command line that made it.
func UndoCommand(dir string, run []string) string {
	line := command.Line{"cachedrill", "undo", dir}
	for i, word := range run {
		if permissionFlag.MatchString(word) || i > 0 && run[i-1] == "--allow" {
			line = append(line, word)
		}
	}
	return line.String()
}
