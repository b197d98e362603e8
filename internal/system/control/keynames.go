package control

import "github.com/cachedrill/cachedrill/internal/system/control/keyname"

// KeyShape is keyname.Shape.
func KeyShape(key string) string { return keyname.Shape(key) }

// Matches is keyname.Matches.
func Matches(pattern, key string) bool { return keyname.Matches(pattern, key) }
