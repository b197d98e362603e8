package metric

// ShardShare is the busiest cache node's share of all operations. See Increase.Busiest.
var ShardShare = &Metric{
	Name: "shard_share", Source: Samples, Units: []Unit{Ratio},
	Chart: "Share of the busiest cache node", Line: "shard_share",
	NoSignal: "add cache.url, or a signal named shard_share with scrape, counter and share_by",
}
