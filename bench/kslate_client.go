package main

import (
	"context"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/api/client"
)

// overGoClient has all the goroutines share one client with its defaults.
func overGoClient(_ *trial, f *fleet, _ int) (caller, error) { return goCaller{f.client}, nil }

// goCaller is also a session, which calls the client as directly as etcdSession calls etcd's.
type goCaller struct{ *client.Client }

func (c goCaller) write(ctx context.Context, r *record) (int64, error) {
	reply, err := c.Write(ctx, r.set())
	if err != nil {
		return 0, err
	}
	return reply.Version, nil
}

func (c goCaller) read(ctx context.Context, id string) (int64, []byte, error) {
	reply, err := c.Get(ctx, api.GetRequest{Record: inClass(id)})
	if err != nil {
		return 0, nil, err
	}
	field := reply.Fields["value"]
	return field.Version, unquoted(field.Value), nil
}

func (c goCaller) call(ctx context.Context, request, reply any) error {
	switch r := request.(type) {
	case api.Write:
		return relay(ctx, c.Write, r, reply)
	case api.GetRequest:
		return relay(ctx, c.Get, r, reply)
	case api.QueryRequest:
		return relay(ctx, c.Query, r, reply)
	case api.EntriesRequest:
		return relay(ctx, c.Entries, r, reply)
	case api.ClaimNextRequest:
		return relay(ctx, c.ClaimNext, r, reply)
	case api.CommitRequest:
		return relay(ctx, c.Commit, r, reply)
	case api.BatchRequest:
		return relay(ctx, c.Batch, r, reply)
	case api.HistoryRequest:
		return relay(ctx, c.History, r, reply)
	case api.ClassHistoryRequest:
		return relay(ctx, c.ClassHistory, r, reply)
	case api.RecordRequest:
		return relay(ctx, c.Blame, r, reply)
	case api.WhyRequest:
		return relay(ctx, c.Why, r, reply)
	case api.ClassRequest:
		return relay(ctx, c.Class, r, reply)
	}
	return unsupported(request)
}

func relay[Request, Reply any](ctx context.Context, method func(context.Context, Request) (*Reply, error), request Request, reply any) error {
	got, err := method(ctx, request)
	if err == nil {
		*reply.(*Reply) = *got
	}
	return err
}
