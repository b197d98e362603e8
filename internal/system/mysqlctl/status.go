package mysqlctl

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
)

// position is a place in the primary's binary log.
type position struct {
	file   string
	offset int64
}

// reaches compares the files by their numbers, which can gain a digit. Files of another name are another log's.
func (p position) reaches(other position) bool {
	name, index := splitLogName(p.file)
	otherName, otherIndex := splitLogName(other.file)
	return name == otherName && cmp.Or(cmp.Compare(index, otherIndex), cmp.Compare(p.offset, other.offset)) >= 0
}

func splitLogName(file string) (name string, index int64) {
	dot := strings.LastIndex(file, ".") + 1
	return file[:dot], number(file[dot:])
}

// lastGTIDs reads a MySQL GTID set, such as "uuid:1-5:7,uuid2:tag:1", into the highest number from each source.
func lastGTIDs(set string) map[string]int64 {
	last := map[string]int64{}
	for part := range strings.SplitSeq(set, ",") {
		uuid, intervals, _ := strings.Cut(strings.TrimSpace(part), ":")
		source := uuid
		for interval := range strings.SplitSeq(intervals, ":") {
			end := number(interval[strings.Index(interval, "-")+1:])
			if end == 0 {
				source = uuid + ":" + interval
			} else {
				last[source] = end
			}
		}
	}
	return last
}

// binaryLog is how far a primary has written.
type binaryLog struct {
	end   position
	gtids map[string]int64
}

func readBinaryLog(primary *dbctl.Session) (binaryLog, error) {
	// MySQL has only the first spelling from 8.4 on. Before 8.2 it has only the second, as MariaDB does.
	table, err := primary.Query("SHOW BINARY LOG STATUS")
	if refusedWith(err, codeSyntax) {
		table, err = primary.Query("SHOW MASTER STATUS")
	}
	if err != nil {
		return binaryLog{}, err
	}
	if len(table.Rows) == 0 {
		return binaryLog{}, errors.New("database.primary keeps no binary log, so it has no replica; point it at the primary")
	}
	status := table.Records()[0]
	return binaryLog{position{status["File"], number(status["Position"])}, lastGTIDs(status["Executed_Gtid_Set"])}, nil
}

// channel is a replica's link to one source.
type channel struct {
	name string
	// sourceID is the source's server_id, and sourceUUID its server_uuid if it has one.
	sourceID, sourceUUID, sourceAddress string
	// running counts a receiver that is still trying to connect.
	running           control.Threads
	delay             time.Duration
	received, applied position
	gtids             map[string]int64
	// stopsItself is set by START REPLICA UNTIL, which a restart of the threads would cancel.
	stopsItself bool
	// startsAfresh is set if MariaDB follows by GTID. It then discards the relay log when a thread is started while both stand still.
	startsAfresh bool
}

// newSpelling turns MariaDB's names for the columns into MySQL's.
var newSpelling = strings.NewReplacer("Master", "Source", "Slave", "Replica", "Connection_name", "Channel_Name")

func readChannels(replica *dbctl.Session) (channels []channel, err error) {
	statement := "SHOW REPLICA STATUS"
	if replica.Identity().Engine == control.MariaDB {
		statement = "SHOW ALL SLAVES STATUS"
	}
	table, err := replica.Query(statement)
	if refusedWith(err, codeSyntax) {
		return nil, fmt.Errorf("database.%s does not know %s; use MySQL 8.0.23 or later", replica.Key, statement)
	}
	for i, column := range table.Columns {
		table.Columns[i] = newSpelling.Replace(column)
	}
	for _, status := range table.Records() {
		channels = append(channels, channel{
			name: status["Channel_Name"], sourceID: status["Source_Server_Id"], sourceUUID: status["Source_UUID"],
			sourceAddress: status["Source_Host"] + ":" + status["Source_Port"],
			running:       control.Threads{Receiver: status["Replica_IO_Running"] != "No", Applier: status["Replica_SQL_Running"] != "No"},
			delay:         time.Duration(number(status["SQL_Delay"])) * time.Second,
			received:      position{status["Source_Log_File"], number(status["Read_Source_Log_Pos"])},
			applied:       position{status["Relay_Source_Log_File"], number(status["Exec_Source_Log_Pos"])},
			gtids:         lastGTIDs(status["Executed_Gtid_Set"]),
			stopsItself:   status["Until_Condition"] != "None",
			startsAfresh:  cmp.Or(status["Using_Gtid"], "No") != "No",
		})
	}
	return channels, err
}

// hasApplied reports whether the channel has applied what the primary logged between two readings.
// GTIDs come first, since MySQL's parallel applier brings its position up to date only every 300ms.
func (c channel) hasApplied(before, after binaryLog) bool {
	hasGTIDs := false
	for source, last := range after.gtids {
		if last > before.gtids[source] {
			hasGTIDs = true
			if c.gtids[source] < last {
				return c.applied.reaches(after.end)
			}
		}
	}
	return hasGTIDs || c.applied.reaches(after.end)
}

func variable(s *dbctl.Session, name string) (string, error) {
	table, err := s.Query("SHOW GLOBAL VARIABLES LIKE '" + name + "'")
	return byName(table)[name], err
}

// follows reports whether the channel names that server as its source. On MariaDB, a stranger with the same server_id passes too.
func (c channel) follows(primary *dbctl.Session) (bool, error) {
	name, want := "server_uuid", c.sourceUUID
	if want == "" {
		name, want = "server_id", c.sourceID
	}
	got, err := variable(primary, name)
	return got == want, err
}
