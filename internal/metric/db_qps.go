package metric

// DBQPS is the rate of queries that the database ran.
var DBQPS = &Metric{
	Name: "db_qps", Source: Samples, Units: []Unit{PerSecond},
	Chart: "Database", Line: "ran (db_qps)",
	NoSignal: "add a signal named db_qps, or a database with pg_stat_statements",
}

// CountsQueries reports whether the named metric is one of the two that count the database's queries.
func CountsQueries(name string) bool { return name == DBQPS.Name || name == DBDemand.Name }
