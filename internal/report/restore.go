package report

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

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
	for _, damage := range found.Repaired[:min(len(found.Repaired), mostListed)] {
		lines = append(lines, DescribeRepair(damage))
	}
	if more := len(found.Repaired) - mostListed; more > 0 {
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
	quoted := each(keys[:min(len(keys), mostListed)], func(key string) string { return fmt.Sprintf("%q", key) })
	return join(" and ", strings.Join(quoted, ", "), ifAny(max(len(keys)-mostListed, 0), "more"))
}

// restoreLines is empty for a run that had nothing to restore.
func (r Run) restoreLines() []string {
	end := r.end()
	if end.Restored == 0 && len(end.Unrestored) == 0 && (end.Restore == nil || len(end.Restore.ChangedByOthers) == 0) {
		return nil
	}
	return RestoreLines(end)
}

// RestoreByHand tells a person how to put a key back.
func RestoreByHand(key results.Unrestored) string {
	const longest = 200
	text := fmt.Sprintf("set %q back to %q, as write route %s does", key.Key, key.Original.Text, key.Route)
	switch {
	case key.Original.Absent:
		text = fmt.Sprintf("delete %q, which did not exist before the run, as write route %s does", key.Key, key.Route)
	case key.InJournal, len(key.Original.Text) > longest:
		text = fmt.Sprintf("put %q back as undo.jsonl has it, under original and reply", key.Key)
	}
	if key.Persona != "" {
		return "as " + key.Persona + ", " + text
	}
	return text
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

// retryCommand is empty unless something is left that undo could reach.
func (r Run) retryCommand() string {
	if !r.Undoable || r.Dir == "" || !r.NotUndone() {
		return ""
	}
	return UndoCommand(r.Dir, r.Recording.Plan.Command)
}

// restoreSummary counts no key as verified in a run that did not read them back.
type restoreSummary struct {
	Verified        int              `json:"verified"`
	Left            int              `json:"left"`
	ChangedByOthers int              `json:"changed_by_others"`
	StillServed     []string         `json:"still_served"`
	Repaired        []results.Damage `json:"repaired,omitempty"`
}

func summarizeRestore(end results.End) restoreSummary {
	s := restoreSummary{Left: keysLeft(end), StillServed: []string{}}
	if found := end.Restore; found != nil {
		s.Verified, s.ChangedByOthers, s.StillServed, s.Repaired = end.Restored, len(found.ChangedByOthers), neverNull(found.StillServed), found.Repaired
	}
	return s
}

// sideReads counts the reads that were sent only to observe written keys.
func sideReads(end results.End) string {
	text := units.Counted(end.ClosingReads, "closing read")
	if end.Restore != nil && end.Restore.Reads > 0 {
		text += ", " + units.Counted(end.Restore.Reads, "read") + " around writes"
	}
	return text
}
