// Package drills has no code. Its tests hold each built-in profile to its promise.
package drills
