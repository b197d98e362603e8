package control

import "time"

// CacheIdentity tells a cache server from any other that might answer at its address.
// It is zero for the models, and in a journal from before identities were kept.
type CacheIdentity struct {
	// NodeID is set in a cluster, and survives a restart.
	NodeID string `json:"node_id,omitempty"`
	// RunID changes whenever the server restarts.
	RunID string `json:"run_id,omitempty"`
	// Port is the one that the server itself listens on, and Seen is when it was identified.
	// A server on the same port that started later is taken to be this one, restarted.
	Port string    `json:"port,omitempty"`
	Seen time.Time `json:"seen,omitzero"`
}

// Same reports whether both are one server, by the most lasting id that both have.
func (i CacheIdentity) Same(other CacheIdentity) bool {
	if i.NodeID != "" && other.NodeID != "" {
		return i.NodeID == other.NodeID
	}
	return i.RunID == other.RunID
}

func (i CacheIdentity) String() string {
	switch {
	case i.NodeID != "":
		return "node " + i.NodeID
	case i.RunID != "":
		return "run_id " + i.RunID
	default:
		return "no id"
	}
}

// Label names the server at an address, for people.
func (i CacheIdentity) Label(address string) string {
	if i == (CacheIdentity{}) {
		return address
	}
	return address + " (" + i.String() + ")"
}

// CacheIdentities is a cache that identifies each server when it first meets it, and from
// then on refuses a connection on which another answers.
type CacheIdentities interface {
	// Servers labels the shard's primary, and then its replicas as far as they are known.
	Servers(shard int) ([]string, error)
	// Reidentify accepts whichever server next answers at the address of one that was killed.
	Reidentify(address string)
	// AllowRestarts accepts from now on a server that has restarted, though still no other.
	AllowRestarts()
}
