// Package cachetest holds the tests that every cache driver must pass on real servers, alone, in a pool and behind a proxy.
package cachetest
