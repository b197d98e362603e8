package results

import (
	"math"
	"slices"
	"time"
)

// Readings is what the parts of the system said of their own use at one moment, about once a second.
// No verdict rests on it, so a part that did not answer is just left out.
//
// Counts and times are running totals, which fall when a server restarts. Times are in seconds,
// since a total over thousands of connections would overflow a Duration. What a part does not say is 0.
type Readings struct {
	At        time.Duration     `json:"at"`
	Databases []DatabaseReading `json:"databases,omitempty"`
	Caches    []CacheReading    `json:"caches,omitempty"`
	// Servers is known of the reference shop, if it limits its workers or its cores. Of a target on this machine only the cores are.
	Servers *ServersReading `json:"servers,omitempty"`
}

// DatabaseReading is one database server's use by the application, without cachedrill's own sessions.
type DatabaseReading struct {
	// Name is primary, replica, or replica.N where there are several.
	Name string `json:"name"`
	// Open counts the connections now, and Active those that are in a query or a transaction.
	Open   int `json:"open,omitempty"`
	Active int `json:"active,omitempty"`
	// Queries have ended, and took QueryTime in all.
	Queries   float64 `json:"queries,omitempty"`
	QueryTime float64 `json:"query_time,omitempty"`

	// The rest is known only of the reference shop. Pool is the most connections that it may open.
	Pool int `json:"pool,omitempty"`
	// Connections and Cores are of the servers that are up. The shop's replicas share one queue, and so one reading.
	Connections BusyTime `json:"connections,omitzero"`
	Cores       BusyTime `json:"cores,omitzero"`
}

// BusyTime adds up the seconds for which each unit of a resource was in use, and for which it was there.
type BusyTime struct {
	Busy      float64 `json:"busy"`
	Available float64 `json:"available"`
}

// CacheReading is one cache server's use, by all of its clients.
type CacheReading struct {
	// Name is its address, or in the reference shop shard-N or shard-N/replica-M.
	Name    string `json:"name"`
	Replica bool   `json:"replica,omitempty"`
	// Busy is the processor time of the Threads that serve commands. Threads is 0 if Busy is not known.
	Busy    float64 `json:"busy,omitempty"`
	Threads int     `json:"threads,omitempty"`
	// Commands are the reads and writes. Hits and Misses count each key that a read asked for.
	Commands float64 `json:"commands,omitempty"`
	Hits     float64 `json:"hits,omitempty"`
	Misses   float64 `json:"misses,omitempty"`
	// BytesOut is what it sent. Bandwidth, in bytes a second, is known only of the reference shop.
	BytesOut  float64 `json:"bytes_out,omitempty"`
	Bandwidth float64 `json:"bandwidth,omitempty"`
	Evictions float64 `json:"evictions,omitempty"`
	// Entries and Memory are what it holds now. MaxMemory is 0 if there is no limit.
	Entries   int64 `json:"entries,omitempty"`
	Memory    int64 `json:"memory,omitempty"`
	MaxMemory int64 `json:"max_memory,omitempty"`
}

// ServersReading is the use of all the app servers together.
type ServersReading struct {
	Workers int `json:"workers"`
	// Busy is the time for which workers held a request, waits for the cache and the database included.
	Busy float64 `json:"busy,omitempty"`
	// Cores is 0 if they have no limit, as Workers is. CoresBusy is the time for which they worked on pages.
	Cores     int     `json:"cores,omitempty"`
	CoresBusy float64 `json:"cores_busy,omitempty"`
}

func (r *Readings) plausible() bool {
	const most = 1e24
	invalid := func(totals ...float64) bool {
		least := slices.Min(totals)
		return math.IsNaN(least) || least < 0 || slices.Max(totals) > most
	}
	return inRun(r.At) &&
		!slices.ContainsFunc(r.Databases, func(d DatabaseReading) bool {
			return invalid(d.Queries, d.QueryTime, d.Connections.Busy, d.Connections.Available, d.Cores.Busy, d.Cores.Available) ||
				!validCounts(int64(d.Open), int64(d.Active), int64(d.Pool))
		}) &&
		!slices.ContainsFunc(r.Caches, func(c CacheReading) bool {
			return invalid(c.Busy, float64(c.Threads), c.Commands, c.Hits, c.Misses, c.BytesOut, c.Bandwidth, c.Evictions)
		}) &&
		(r.Servers == nil || !invalid(float64(r.Servers.Workers), r.Servers.Busy, float64(r.Servers.Cores), r.Servers.CoresBusy))
}

// Readings records the system's use. It drops figures that no server can have, which would make the recording unreadable.
func (r *Recorder) Readings(readings Readings) {
	if !readings.plausible() {
		return
	}
	for i := range readings.Caches {
		readings.Caches[i].Name = r.redact(readings.Caches[i].Name)
	}
	r.add(record{Readings: &readings})
}
