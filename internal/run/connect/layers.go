package connect

import (
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
	"github.com/cachedrill/cachedrill/internal/system/pgctl"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
)

// ServerLayers looks at whichever real servers the system has.
func ServerLayers(system control.System) (sources layers.Sources) {
	if cache, isServer := system.Cache.(*valkeyctl.Control); isServer && system.CacheKey != nil {
		sources.Cache = func(id string) (layers.Content, error) {
			key, err := system.CacheKey(id)
			if err != nil {
				return layers.Content{}, err
			}
			entry, err := cache.Peek(key)
			return layers.Content(entry), err
		}
	}
	if database, isServer := system.Replica.(*pgctl.Control); isServer {
		primary, replica := database.Values()
		sources.Primary, sources.Replica = rowSource(primary), rowSource(replica)
	}
	return sources
}

func rowSource(reader *pgctl.ValueReader) layers.Source {
	if reader == nil {
		return nil
	}
	return func(id string) (layers.Content, error) {
		text, found, err := reader.Read(id)
		return layers.Content{Found: found, Texts: []string{text}}, err
	}
}
