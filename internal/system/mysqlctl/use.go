package mysqlctl

import "strconv"

// Connections sees only the user's own sessions without PROCESS, and so usually finds none.
func (c *counter) Connections() (open, active int, err error) {
	table, err := c.session.Query("SHOW PROCESSLIST")
	own := footprintOn(c.session.Identity())
	for _, session := range table.Records() {
		if !own.isApplication(session) {
			continue
		}
		open++
		if session["Command"] != "Sleep" {
			active++
		}
	}
	return open, active, err
}

const statementTimes = "events_statements_summary_global_by_event_name"

// QueryTime needs performance_schema, which is on in MySQL and off in MariaDB, and the right to read it.
func (c *counter) QueryTime() float64 {
	if c.timed == nil {
		// A SELECT that is refused would be taken off db_qps without having been counted, so SHOW goes first.
		on, _ := variable(c.session, "performance_schema")
		visible, _ := c.session.Query("SHOW TABLES FROM performance_schema LIKE '" + statementTimes + "'")
		c.timed = new(on == "ON" && len(visible.Rows) > 0)
	}
	if !*c.timed {
		return 0
	}
	kinds := "'statement/sql/select', 'statement/com/Execute'"
	if c.writes {
		kinds += ", 'statement/sql/insert', 'statement/sql/update', 'statement/sql/delete'"
	}
	var picoseconds string
	err := c.session.Row("SELECT SUM(SUM_TIMER_WAIT) FROM performance_schema."+statementTimes+" WHERE EVENT_NAME IN ("+kinds+")", &picoseconds)
	*c.timed = !refusedWith(err, codeTableDenied, codeColumnDenied)
	total, _ := strconv.ParseFloat(picoseconds, 64) // it is 0 if the statement failed
	return total / 1e12
}
