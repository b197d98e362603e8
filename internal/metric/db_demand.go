package metric

// DBDemand is the rate of queries that the application sent or queued. It goes on rising when the database is saturated.
var DBDemand = &Metric{
	Name: "db_demand", Source: Samples, Units: []Unit{PerSecond},
	Chart: "Database", Line: "demand (db_demand)",
	NoSignal: "add a signal named db_demand that counts the queries which the application sends or queues",
}
