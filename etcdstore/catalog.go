package etcdstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"kslate.dev/kslate/api"
)

// Catalog is every class at one revision. Each read and write proves that the catalog it was judged
// under is still the current one, so no watch has to be trusted. It never changes once built.
type Catalog struct {
	Classes map[string]*Class
	Sealer  Sealer

	meta     meta
	revision int64 // of the meta key, which every change to a class rewrites
}

// Class is a stored class.
type Class struct {
	api.StoredClass `json:",embed"`

	TTL         int64               `json:"ttl_nanos,omitzero"`
	Modes       map[string]api.Mode `json:"modes"` // of every field that the class ever had
	ContentHash string              `json:"content_hash"`
	Generation  int64               `json:"generation,omitzero"` // the highest that any of its documents had

	revision, created int64
}

// Covers reports whether a row at that point can be this class's, and not that of a forgotten one with its name.
func (c *Class) Covers(at WatchPoint) bool { return at.Revision > c.created }

type meta struct {
	Format int `json:"format"`
	// FenceFloor is above every fence of the records that the store no longer remembers.
	FenceFloor int64 `json:"fence_floor,omitzero"`
	// SealSecret is the Sealer's. A backup leaves it out, since positions mean nothing in another store.
	SealSecret string `json:"seal_secret,omitzero"`
	// RestoringSince is the revision at which a restore began that is not complete, and RestoredAt that at which
	// the last one ended. A backup holds neither.
	RestoringSince int64 `json:"restoring_since,omitzero"`
	RestoredAt     int64 `json:"restored_at,omitzero"`
}

func (c *Catalog) restoring() bool { return c.meta.RestoringSince != 0 }

// Catalog is the newest catalog that this replica has seen.
func (s *Store) Catalog() *Catalog { return s.catalog.Load() }

func (s *Store) initialize(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// This first call reports etcd's own error, such as a missing permission, to whoever starts the gateway.
	found, err := s.backend.kv.Range(ctx, keysOnly(getKey(s.keys.meta())))
	if err != nil {
		return fmt.Errorf("cannot read %s from etcd: %w", s.keys, rpctypes.Error(err))
	}
	if found.Count == 0 {
		create := &pb.TxnRequest{Compare: []*pb.Compare{unchanged(s.keys.meta(), 0)}, Success: []*pb.RequestOp{s.putMeta(meta{Format: FormatVersion})}}
		if _, err := s.backend.kv.Txn(ctx, create); err != nil {
			return fmt.Errorf("cannot write to %s in etcd: %w", s.keys, rpctypes.Error(err))
		}
	}
	err = s.replace(ctx, nil)
	for errors.Is(err, ErrRestart) {
		catalog := s.Catalog()
		if catalog.meta.SealSecret != "" || catalog.restoring() {
			return nil
		}
		err = s.changeCatalog(ctx, catalog, catalog.meta) // which gives it a secret
	}
	return err
}

func (s *Store) putMeta(m meta) *pb.RequestOp {
	m.SealSecret = cmp.Or(m.SealSecret, rand.Text())
	return opPut(s.keys.meta(), mustJSON(m))
}

// mustJSON encodes the store's own types, which cannot fail.
func mustJSON(v any) []byte {
	data, err := api.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

func (s *Store) guard(catalog *Catalog) *pb.Compare {
	return unchanged(s.keys.meta(), catalog.revision)
}

// replace reloads the catalog, unless someone has replaced the old one already. Success is ErrRestart,
// because that is what every caller must do next.
func (s *Store) replace(ctx context.Context, old *Catalog) error {
	s.catalogMu.Lock()
	defer s.catalogMu.Unlock()
	if s.Catalog() != old {
		return ErrRestart
	}
	ranges, err := s.read(ctx, getKey(s.keys.meta()), getPrefix(s.keys.class("")))
	if err != nil {
		return err
	}
	next := &Catalog{Classes: map[string]*Class{}, revision: revisionOf(ranges[0])}
	for _, kv := range ranges[0].Kvs {
		if err := json.Unmarshal(kv.Value, &next.meta); err != nil {
			return s.damaged(kv.Key, err)
		}
	}
	if next.meta.Format > FormatVersion {
		return api.Errorf(api.Unavailable, "the store is in format %d, and this build of kslate reads up to %d: upgrade it", next.meta.Format, FormatVersion)
	}
	next.meta.Format, next.Sealer = FormatVersion, newSealer(next.meta.SealSecret)
	if next.restoring() {
		ranges[1].Kvs = nil // nothing is verified yet
	} else if old != nil && old.meta.RestoredAt != next.meta.RestoredAt {
		// A restored record goes on from an earlier point, so a row's number may come to mean another row.
		s.records.Clear()
		s.rows.Clear()
		s.pages.Clear()
	}
	for _, kv := range ranges[1].Kvs {
		class := old.class(string(kv.Key[len(s.keys.class("")):]))
		if class == nil || class.revision != kv.ModRevision {
			class = &Class{revision: kv.ModRevision, created: kv.CreateRevision}
			if err := json.Unmarshal(kv.Value, class); err != nil {
				return s.damaged(kv.Key, err)
			}
		}
		next.Classes[class.Name] = class
	}
	s.catalog.Store(next)
	return ErrRestart
}

func (c *Catalog) class(name string) *Class {
	if c == nil {
		return nil
	}
	return c.Classes[name]
}

// changeCatalog runs ops and moves the catalog on, or returns ErrRestart if it has moved already.
func (s *Store) changeCatalog(ctx context.Context, catalog *Catalog, m meta, ops ...*pb.RequestOp) error {
	if catalog.restoring() {
		return s.Confirm(ctx, catalog) // which fails, one way or the other
	}
	done, err := s.change(ctx, []*pb.Compare{s.guard(catalog)}, append(ops, s.putMeta(m))...)
	if err != nil {
		return err
	}
	if err := s.replace(ctx, catalog); !done {
		return err
	}
	return nil // even if the reload failed: the next request's proof will bring it about
}

// PutClass stores the next state of a class with its audit row, if any. Content that this replaces or
// deletes is remembered as superseded.
func (s *Store) PutClass(ctx context.Context, catalog *Catalog, class *Class, act *api.AuditRow) error {
	ops := []*pb.RequestOp{opPut(s.keys.class(class.Name), mustJSON(class))}
	if old := catalog.Classes[class.Name]; old != nil && (class.Deleted || old.ContentHash != class.ContentHash) {
		ops = append(ops, opPut(s.keys.past(class.Name, old.ContentHash), strconv.AppendInt(nil, class.Generation, 10)))
	}
	if act != nil {
		ops = append(ops, s.putAudit(*act))
	}
	return s.changeCatalog(ctx, catalog, catalog.meta, ops...)
}

// Superseded reports whether the class once had this content and lost it, and its generation at that time.
func (sn *Snapshot) Superseded(class, contentHash string) (generation int64, superseded bool, err error) {
	ranges, err := sn.read(getKey(sn.store.keys.past(class, contentHash)))
	if err != nil || len(ranges[0].Kvs) == 0 {
		return 0, false, err
	}
	kv := ranges[0].Kvs[0]
	if generation, err = strconv.ParseInt(string(kv.Value), 10, 64); err != nil {
		return 0, false, sn.store.damaged(kv.Key, err)
	}
	return generation, true, nil
}

func (c *Class) ttl() time.Duration { return time.Duration(c.TTL) }
