package valkeyctl

import (
	"encoding/binary"
	"encoding/json"
	"slices"
	"testing"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/hashslot"
)

func FuzzURL(f *testing.F) {
	for _, seed := range []string{"redis://u:p@cache.example:6379/1", "valkeys://[::1]", "redis://a,b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := parseURL(text); err == nil && (s.host == "" || !validPort(s.port) || s.database < 0) {
			t.Errorf("it reads as %+v", s)
		}
	})
}

// FuzzSlots spells the reply in JSON.
func FuzzSlots(f *testing.F) {
	for _, seed := range []string{`[[0,99,["10.0.0.1",6379,"a"],["",6380]],[100,16383,["?",1,"a"]]]`, `[[5,1,[]]]`, `[[0,1,[1,"2",[]]]]`, `["a"]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var spelt any
		var reply valkey.ValkeyMessage
		if json.Unmarshal([]byte(text), &spelt) != nil {
			return
		}
		const expiry = 7
		check(t, reply.CacheUnmarshalView(appendMessage(make([]byte, expiry), spelt)))
		shards, _ := parseSlots(reply, "127.0.0.1:6379")
		for _, s := range shards {
			if s.primary().address == "" || slices.ContainsFunc(s.ranges, func(r slotRange) bool { return r.first < 0 || r.last >= hashslot.Count }) {
				t.Errorf("it has the shard %+v", s)
			}
		}
	})
}

// appendMessage writes the client's stored form of a reply, which is the only way to make one without a server.
func appendMessage(dst []byte, value any) []byte {
	switch value := value.(type) {
	case float64:
		return binary.BigEndian.AppendUint64(append(dst, ':'), uint64(int64(value)))
	case string:
		return append(binary.BigEndian.AppendUint64(append(dst, '$'), uint64(len(value))), value...)
	case []any:
		dst = binary.BigEndian.AppendUint64(append(dst, '*'), uint64(len(value)))
		for _, item := range value {
			dst = appendMessage(dst, item)
		}
		return dst
	}
	return binary.BigEndian.AppendUint64(append(dst, '_'), 0)
}
