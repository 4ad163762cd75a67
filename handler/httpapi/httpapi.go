// Package httpapi serves the Service's operations as JSON over HTTP.
package httpapi

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/authn"
	"kslate.dev/kslate/handler"
)

// Handler routes requests to the Service. Any path that it does not know needs a credential too.
type Handler struct {
	service *handler.Service
	mux     *http.ServeMux
}

// New makes a route for each operation, and one for the OpenAPI document.
func New(service *handler.Service) *Handler {
	h := &Handler{service: service, mux: http.NewServeMux()}
	for _, op := range handler.Operations {
		binding := newBinding(op)
		h.mux.HandleFunc(op.Method+" "+op.Path, func(w http.ResponseWriter, r *http.Request) { h.serve(w, r, binding) })
	}
	h.mux.HandleFunc("GET "+openAPIPath, func(w http.ResponseWriter, r *http.Request) {
		h.admit(w, r, func() { Respond(w, http.StatusOK, openAPI()) })
	})
	h.mux.HandleFunc("/", h.noRoute)
	return h
}

// Handle adds a route that answers for its own authentication.
func (h *Handler) Handle(pattern string, route http.Handler) { h.mux.Handle(pattern, route) }

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// This covers a body that no route reads too, which the server waits for before it replies.
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout)) // unsupported only by test recorders
	}
	// The mux would redirect such a path, before anyone has asked who is calling.
	if escaped := r.URL.EscapedPath(); escaped != "/" && path.Clean(escaped) != strings.TrimSuffix(escaped, "/") || !strings.HasPrefix(escaped, "/") {
		h.noRoute(w, r)
		return
	}
	h.mux.ServeHTTP(w, r)
}

// serve makes the call and sends its reply.
func (h *Handler) serve(w http.ResponseWriter, r *http.Request, b *binding) {
	request, size := newRequest(w, r), headBytes(r)
	request.BodyBytes += size // or a large request would give up its room once read, to ask for more
	request.DecodedBytes, request.Decode = &size, func(into any) error {
		bodyBytes, err := b.decode(w, r, into)
		size += bodyBytes
		return err
	}
	h.service.Serve(r.Context(), b.op, request, func(reply any, replySize handler.ReplySize, refusal *api.Error) {
		if stream, ok := reply.(*handler.Stream); ok {
			sendEvents(w, stream)
		} else if download, ok := reply.(*handler.Download); ok {
			sendFile(w, download)
		} else if refusal != nil && b.takesFile() && r.ProtoMajor == 1 {
			refuseUpload(w, r.Body, refusal)
		} else if refusal != nil {
			Refuse(w, refusal)
		} else {
			respond(w, http.StatusOK, reply, replySize)
		}
	})
}

// admit lets answer reply to a request that is no operation, once its caller is known.
func (h *Handler) admit(w http.ResponseWriter, r *http.Request, answer func()) {
	h.service.Serve(r.Context(), handler.Admission, newRequest(w, r), func(_ any, _ handler.ReplySize, refusal *api.Error) {
		if refusal != nil {
			Refuse(w, refusal)
		} else {
			answer()
		}
	})
}

func newRequest(w http.ResponseWriter, r *http.Request) handler.Request {
	request := handler.Request{
		Protocol: handler.HTTP, ID: RequestID(w, r), TraceContext: propagation.HeaderCarrier(r.Header), BodyBytes: BodyBytes(r),
		Credential: authn.Credential{Authorization: r.Header["Authorization"]},
	}
	if r.TLS != nil {
		request.Credential.Certificates = r.TLS.PeerCertificates
	}
	return request
}

func headBytes(r *http.Request) int {
	size := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return size
}

func (h *Handler) noRoute(w http.ResponseWriter, r *http.Request) {
	h.admit(w, r, func() {
		allowed := slices.DeleteFunc([]string{http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete}, func(method string) bool {
			_, pattern := h.mux.Handler(&http.Request{Method: method, URL: r.URL, Host: r.Host})
			return method == r.Method || !strings.HasPrefix(pattern, method)
		})
		if len(allowed) == 0 {
			Refuse(w, api.Errorf(api.NotFound, "there is no route %.200q; %s lists them", r.URL.Path, openAPIPath))
			return
		}
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		Respond(w, http.StatusMethodNotAllowed, api.Errorf(api.BadRequest, "this route takes %s, not %.20s", strings.Join(allowed, " or "), r.Method))
	})
}

// RequestID gives the request its id, and puts that in the reply.
func RequestID(w http.ResponseWriter, r *http.Request) string {
	id := handler.RequestID(r.Header["X-Request-Id"])
	w.Header()["X-Request-Id"] = []string{id}
	return id
}
