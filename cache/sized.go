package cache

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Sized is an LRU bounded by the memory of its values. It is safe for concurrent use.
type Sized[K comparable, V any] struct {
	mu      sync.Mutex
	entries *simplelru.LRU[K, *sized[V]]
	size    func(V) int
	room    int
	evicted func(K, V) // hears of each value that had to make room
}

type sized[V any] struct {
	value V
	size  int
}

// NewSized makes a cache whose values' sizes add up to at most capacity.
func NewSized[K comparable, V any](capacity int, size func(V) int) *Sized[K, V] {
	c := &Sized[K, V]{size: size, room: capacity, evicted: func(K, V) {}}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ K, gone *sized[V]) { c.room += gone.size }) // fails only on a size below 1
	return c
}

// Get returns the key's value and marks it as used.
func (c *Sized[K, V]) Get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.entries.Get(key)
	if ok {
		value = entry.value
	}
	return value, ok
}

// Put stores the value, and evicts the least recently used ones to make room.
func (c *Sized[K, V]) Put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.entries.Get(key)
	if !ok {
		entry = new(sized[V])
		c.entries.Add(key, entry)
	}
	size := c.size(value)
	c.room += entry.size - size
	*entry = sized[V]{value, size}
	for c.room < 0 {
		key, oldest, _ := c.entries.RemoveOldest()
		c.evicted(key, oldest.value)
	}
}

// Remove forgets the key.
func (c *Sized[K, V]) Remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}

// Clear forgets everything.
func (c *Sized[K, V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Purge()
}
