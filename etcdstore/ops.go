package etcdstore

import (
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// The store builds etcd's messages itself: going through clientv3.Op would copy every key and value twice.

// etcd allows 128 operations along any path through a transaction and those nested in it. Two levels
// of fanOut hold a batch's units, which leaves each unit maxFlatOps, or MaxGuards and one more level.
const (
	fanOut     = 16
	maxFlatOps = 88
	// MaxGuards is how many records, leases and receipts one job may depend on.
	MaxGuards = 72
)

func getKey(key []byte) *pb.RangeRequest { return &pb.RangeRequest{Key: key} }

func getRange(from, to []byte) *pb.RangeRequest { return &pb.RangeRequest{Key: from, RangeEnd: to} }

func getPrefix(prefix []byte) *pb.RangeRequest { return getRange(prefix, prefixEnd(prefix)) }

func keysOnly(get *pb.RangeRequest) *pb.RangeRequest {
	get.KeysOnly = true
	return get
}

func opGet(get *pb.RangeRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: get}}
}

func opPut(key, value []byte) *pb.RequestOp { return opPutLeased(key, value, 0) }

// opPutLeased and unchanged make their messages in one allocation, since every write needs them.
func opPutLeased(key, value []byte, lease int64) *pb.RequestOp {
	parts := &struct {
		op      pb.RequestOp
		request pb.RequestOp_RequestPut
		put     pb.PutRequest
	}{put: pb.PutRequest{Key: key, Value: value, Lease: lease}}
	parts.op.Request, parts.request.RequestPut = &parts.request, &parts.put
	return &parts.op
}

func opDelete(key []byte) *pb.RequestOp { return opDeleteRange(key, nil) }

func opDeleteRange(from, to []byte) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: from, RangeEnd: to}}}
}

func opTxn(txn *pb.TxnRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: txn}}
}

// unchanged holds if the key was last written at the revision. Revision 0 means that it is absent.
func unchanged(key []byte, revision int64) *pb.Compare {
	parts := &struct {
		compare pb.Compare
		target  pb.Compare_ModRevision
	}{pb.Compare{Key: key, Target: pb.Compare_MOD}, pb.Compare_ModRevision{ModRevision: revision}}
	parts.compare.TargetUnion = &parts.target
	return &parts.compare
}

// nest wraps ops in transactions of fanOut each, if there are more than flat of them. Each has a copy of its
// part, so that the caller may use the slice again.
func nest(ops []*pb.RequestOp, flat int) []*pb.RequestOp {
	if len(ops) <= flat {
		return ops
	}
	var groups []*pb.RequestOp
	for group := range slices.Chunk(ops, fanOut) {
		groups = append(groups, opTxn(&pb.TxnRequest{Success: slices.Clone(group)}))
	}
	return groups
}

// unnest undoes nest on the responses to count ops.
func unnest(responses []*pb.ResponseOp, count int) []*pb.ResponseOp {
	if len(responses) == count {
		return responses
	}
	flat := make([]*pb.ResponseOp, 0, count)
	for _, group := range responses {
		flat = append(flat, group.GetResponseTxn().Responses...)
	}
	return flat
}
