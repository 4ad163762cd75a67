package cache

import "github.com/VictoriaMetrics/fastcache"

// PackLimit is the size, key included, from which a Tiered drops an entry rather than keep it packed.
const PackLimit = 64 << 10

// Packing is how a Tiered turns its entries into bytes and back.
type Packing[K, V any] struct {
	Key    func(K) []byte
	Pack   func(V) []byte
	Unpack func(K, []byte) (V, error)
}

// Tiered is a Sized whose evicted values live on as bytes, outside Go's heap. There they take a fraction of the
// room, and the garbage collector does not walk them in every cycle. It is safe for concurrent use.
type Tiered[K comparable, V any] struct {
	recent  *Sized[K, V]
	packed  *fastcache.Cache // a ring
	packing Packing[K, V]
}

// NewTiered puts up to packedBytes, a multiple of 32 MiB, behind a cache that nothing else uses. Only Clear frees them.
func NewTiered[K comparable, V any](recent *Sized[K, V], packedBytes int, packing Packing[K, V]) *Tiered[K, V] {
	c := &Tiered[K, V]{recent: recent, packed: fastcache.New(packedBytes), packing: packing}
	recent.evicted = func(key K, value V) {
		packedKey := packing.Key(key)
		c.packed.Del(packedKey) // an older value must not outlive one that is too large to keep
		c.packed.Set(packedKey, packing.Pack(value))
	}
	return c
}

// Get leaves a packed value where it is: moving it up would push another through the ring, and the oldest out.
func (c *Tiered[K, V]) Get(key K) (V, bool) {
	value, ok := c.recent.Get(key)
	if ok {
		return value, true
	}
	data, ok := c.packed.HasGet(nil, c.packing.Key(key))
	if !ok {
		return value, false
	}
	value, err := c.packing.Unpack(key, data)
	return value, err == nil
}

// Put stores the value, which must not change from now on.
func (c *Tiered[K, V]) Put(key K, value V) { c.recent.Put(key, value) }

// Remove forgets the key.
func (c *Tiered[K, V]) Remove(key K) {
	c.recent.Remove(key)
	c.packed.Del(c.packing.Key(key))
}

// Clear forgets everything.
func (c *Tiered[K, V]) Clear() {
	c.recent.Clear()
	c.packed.Reset()
}
