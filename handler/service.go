// Package handler is the Service: every operation of kslate, written once and free of any protocol. The packages
// below it are adapters, which decode a request, call Do and encode the reply.
package handler

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/authn"
	"kslate.dev/kslate/etcdstore"
	"kslate.dev/kslate/policy"
)

// Config is what a Service is made of.
type Config struct {
	Store         *etcdstore.Store
	Authenticator authn.Authenticator
	Admins        policy.Patterns
	RateLimit     float64 // requests a second per identity; 0 for no limit
	Logger        *slog.Logger
	Registry      prometheus.Registerer
	Tracer        trace.Tracer // nil for no traces
}

// Service carries out operations on behalf of callers.
type Service struct {
	store   *etcdstore.Store
	authn   authn.Authenticator
	admins  policy.Patterns
	log     *slog.Logger
	metrics *metrics
	tracer  trace.Tracer

	requests    *limiter // nil if there is no limit
	denials     *limiter
	refusalLogs *rate.Limiter
	queues      *workQueues
	load        load

	classes   atomic.Pointer[classes]
	compileMu sync.Mutex

	draining context.Context
	drain    context.CancelFunc
}

// New makes a Service.
func New(config Config) *Service {
	s := &Service{
		store: config.Store, authn: config.Authenticator, admins: config.Admins, log: config.Logger, tracer: config.Tracer,
		metrics:     newMetrics(config.Registry),
		denials:     newLimiter(deniedPerSecond, deniedBurst),
		refusalLogs: rate.NewLimiter(10, 100),
		queues:      newWorkQueues(),
		load:        load{bodies: semaphore.NewWeighted(maxLargeBytes), replies: semaphore.NewWeighted(maxLargeBytes)},
	}
	if config.RateLimit > 0 {
		s.requests = newLimiter(config.RateLimit, max(int(config.RateLimit), 1))
	}
	s.classes.Store(&classes{})
	s.draining, s.drain = context.WithCancel(context.Background())
	return s
}

// Drain ends all waits and streams, now and from now on, so that their callers move to another replica.
func (s *Service) Drain() { s.drain() }

// Protocol is the interface that a request came by.
type Protocol string

// The protocols.
const (
	HTTP Protocol = "http"
	GRPC Protocol = "grpc"
	MCP  Protocol = "mcp"
)

// Request is one call as an adapter hands it over, with nothing judged.
type Request struct {
	Protocol   Protocol
	Credential authn.Credential
	// ID names the request in the log.
	ID string
	// TraceContext has the request's traceparent, if any. It may be nil.
	TraceContext propagation.TextMapCarrier
	// Decode fills in a pointer to the operation's request type. It is called only once the caller is known. On a
	// fault it must still fill in the class or record, if it can: the fault is reported at its place in the order of
	// checks, as BAD_REQUEST unless it is an *api.Error. Every api.JSON that it fills in must be valid.
	Decode func(into any) error
	// BodyBytes is the most that the request can come to once Decode has read it.
	BodyBytes int
	// DecodedBytes, if it is not nil, is the request's exact size once Decode has returned, and takes its place.
	DecodedBytes *int
	// MaxReplyBytes lowers the limit of the reply, if it is not 0.
	MaxReplyBytes int
	// QuotedValues takes a string for the JSON that it holds, where the field's type allows no string.
	QuotedValues bool
	// Admitted says that the request has been through Admission, so that the rate limit has counted it.
	Admitted bool
}

// call is a request on its way through the Service.
type call struct {
	*Service
	Request
	ctx       context.Context
	op        *Operation
	caller    api.Caller
	verified  time.Time
	rechecked bool
	malformed *api.Error
	share     share

	class     string // for metrics: empty until the class is found
	replayed  bool
	abandoned bool // its caller left while it waited, so it has no outcome

	// These belong to the current attempt: see judge.
	classes  *classes
	snapshot *etcdstore.Snapshot
	proven   bool
	room     budget
}

// Do carries out an operation. The reply is a pointer to the operation's reply type.
func (s *Service) Do(ctx context.Context, op *Operation, request Request) (reply any, refusal *api.Error) {
	s.Serve(ctx, op, request, func(r any, _ ReplySize, e *api.Error) { reply, refusal = r, e })
	return reply, refusal
}

// Serve is Do for an adapter that can send the reply at once. The reply counts against the replica's memory until
// send returns.
func (s *Service) Serve(ctx context.Context, op *Operation, request Request, send func(reply any, size ReplySize, refusal *api.Error)) {
	c := &call{Service: s, Request: request, ctx: ctx, op: op, verified: time.Now(), room: newBudget(request.MaxReplyBytes)}
	start := c.verified
	var reply any
	defer func() {
		if _, lasts := reply.(*Stream); !lasts {
			c.leave()
		}
	}()
	err := c.admit()
	if err == nil {
		reply, err = op.serve(c)
	}
	refusal := c.explain(err)
	if !c.abandoned {
		c.report(refusal, time.Since(start))
	}
	send(reply, c.room.spent, refusal)
}

// admit makes the checks that come before the request is even read.
func (c *call) admit() error {
	if err := c.authenticate(); err != nil {
		return err
	}
	if !c.Admitted {
		if refusal := c.requests.take(c.caller.Identity, "requests"); refusal != nil {
			return refusal
		}
	}
	if c.op.Admin && !c.admins.Matches(c.caller.Identity) {
		return api.Errorf(api.NotAdmin, "only identities that match the gateway's --admin may do this, and %s does not", c.caller.Identity)
	}
	return c.enter()
}

func (c *call) authenticate() error {
	caller, err := c.authn.Authenticate(c.ctx, c.Credential)
	if err != nil {
		return &api.Error{Code: api.Unauthenticated} // the cause is in the log, and only there
	}
	c.caller = caller
	return nil
}

// recheck makes sure that the pod behind a credential still exists, before it meets a pod-bound floor.
func (c *call) recheck(floor api.Strength) error {
	if floor != api.PodBound || c.caller.Strength != api.PodBound || c.rechecked {
		return nil
	}
	c.Credential.Recheck = true
	err := c.authenticate()
	c.rechecked = err == nil
	return err
}

// explain turns any failure into the body that the caller gets.
func (c *call) explain(err error) *api.Error {
	if err == nil {
		return nil
	} else if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal
	}
	c.log.Error("a request failed", "op", c.op.Name, "request_id", c.ID, "error", err)
	return api.Errorf(api.Internal, "the gateway failed; its log has the cause")
}

func (c *call) report(refusal *api.Error, took time.Duration) {
	outcome := outcomeOf(refusal)
	c.metrics.count(tally{op: c.op, protocol: c.Protocol, class: c.class, outcome: outcome, replayed: c.replayed}).Observe(took.Seconds())
	if c.tracer != nil {
		c.trace(outcome, took)
	}

	level := slog.LevelDebug
	if refusal != nil {
		if status := outcome.Info().Status; (status == 403 || status >= 500) && c.refusalLogs.Allow() {
			level = slog.LevelInfo
		}
	}
	if c.log.Enabled(c.ctx, level) {
		c.log.Log(c.ctx, level, "request", "request_id", c.ID, "op", c.op.Name, "protocol", c.Protocol,
			"identity", c.caller.Identity, "class", c.class, "outcome", string(outcome), "seconds", took.Seconds())
	}
}

// orNil keeps a nil refusal from becoming a non-nil error.
func orNil(refusal *api.Error) error {
	if refusal == nil {
		return nil
	}
	return refusal
}
