package workloads

import (
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/traffic/branded"
)

const (
	snowflakeMark = "${snowflake}"
	// Key n has the snowflake n*scatter in 56 bits, which dates it in the first 199 days
	// of 2024. gather is the inverse of scatter, so no table is needed to go back.
	snowflakeMask = 1<<56 - 1
	scatter       = 0x9e3779b97f4a7c15
	gather        = 0xf1de83e19937733d
)

func (c *Catalog) setBranded(format string) error {
	namespace, last := strings.CutSuffix(format, snowflakeMark)
	if !last || !branded.IsNamespace(namespace) {
		return problem.At("", "%q is not a branded id; write three capitals and then the placeholder, as in PRD${snowflake}", format)
	}
	c.prefix, c.branded = namespace, true
	return nil
}

func (c *Catalog) appendBranded(dst []byte, rank int64) []byte {
	return branded.Append(append(dst, c.prefix...), uint64(rank)*scatter&snowflakeMask)
}

func (c *Catalog) brandedRank(id string) (int64, bool) {
	snowflake, ok := branded.Parse(id, c.prefix)
	if rank := int64(snowflake * gather & snowflakeMask); ok && snowflake <= snowflakeMask && rank >= 1 && rank <= c.count {
		return rank, true
	}
	return 0, false
}

// brandedExpression gives ids from about the first year of the namespace's epoch, whichever that is.
func (s idFormat) brandedExpression() string { return s.namespace + `0[1-9][0-9A-Za-z]{9}` }

// namespaceOf is empty unless id is branded.
func namespaceOf(id []byte) string {
	if len(id) != branded.Length {
		return ""
	}
	namespace := string(id[:branded.NamespaceLength])
	if _, ok := branded.Parse(string(id), namespace); !ok || !branded.IsNamespace(namespace) {
		return ""
	}
	// A code such as SKU00000000042 has the same shape, and no snowflake in it.
	if strings.Trim(string(id[branded.NamespaceLength:]), "0123456789") == "" {
		return ""
	}
	return namespace
}
