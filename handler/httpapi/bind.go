package httpapi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/handler"
)

// readTimeout is how long a client may take to send a body.
const readTimeout = 30 * time.Second

// binding says where in an HTTP request each key of an operation's request travels.
type binding struct {
	op          *handler.Operation
	path, query []handler.Key
	body        []handler.Key
	headers     []header
	decodeBody  func(text []byte, into any) error // nil if the body has no keys
}

// header is a key that may also be sent as a header.
type header struct {
	name string
	key  handler.Key
}

var headerOfKey = map[string]string{"idempotency_key": "Idempotency-Key", "last_event_id": "Last-Event-Id"}

// documentKey is the one key that is a whole body by itself, since it may be YAML.
const documentKey = "document"

func newBinding(op *handler.Operation) *binding {
	b := &binding{op: op}
	keys := op.Keys()
	hasDocument := slices.ContainsFunc(keys, func(key handler.Key) bool { return key.Name == documentKey })
	for _, key := range keys {
		switch {
		case strings.Contains(op.Path, "{"+key.Name+"}"), key.Name == "record" && strings.Contains(op.Path, "{id}"):
			b.path = append(b.path, key)
		case op.Method == http.MethodGet, op.Method == http.MethodDelete, hasDocument && key.Name != documentKey:
			b.query = append(b.query, key)
		default:
			b.body = append(b.body, key)
		}
		if name := headerOfKey[key.Name]; name != "" {
			b.headers = append(b.headers, header{name, key})
		}
	}
	switch {
	case len(b.body) == 0:
	case b.takesDocument():
		b.decodeBody = b.keepDocument
	case len(b.path) > 0:
		b.decodeBody = newNarrowBody(op, b.path, b.body).decode
	default:
		b.decodeBody = handler.DecodeJSON
	}
	return b
}

func (b *binding) keepDocument(text []byte, into any) error {
	reflect.ValueOf(into).Elem().FieldByIndex(b.body[0].Index).SetString(string(text))
	return nil
}

func (b *binding) takesDocument() bool { return len(b.body) == 1 && b.body[0].Name == documentKey }

func (b *binding) takesFile() bool { return b.op.Request == reflect.TypeFor[handler.Upload]() }

// decode always fills in the path's keys, whatever is wrong with the rest.
func (b *binding) decode(w http.ResponseWriter, r *http.Request, into any) (bodyBytes int, fault error) {
	request := reflect.ValueOf(into).Elem()
	if upload, ok := into.(*handler.Upload); ok {
		upload.Body = transfer{w, r.Body}
	} else if b.decodeBody != nil {
		body := getBuffer()
		defer putBuffer(body)
		if fault = ReadBody(w, r, body); fault == nil {
			bodyBytes = body.Len()
			fault = b.decodeBody(body.Bytes(), into)
		}
	}
	for _, key := range b.path {
		text := r.PathValue(key.Name)
		if key.Name == "record" {
			text = r.PathValue("class") + "/" + r.PathValue("id")
		}
		request.FieldByIndex(key.Index).SetString(strings.ToValidUTF8(text, "\ufffd"))
	}
	return bodyBytes, cmp.Or(fault, b.decodeQuery(r, request), b.decodeHeaders(r, request))
}

// BodyBytes is the most that ReadBody will read.
func BodyBytes(r *http.Request) int {
	if r.ContentLength < 0 {
		return api.MaxBodyBytes
	} else if r.ContentLength > api.MaxBodyBytes {
		return 0 // it is refused unread
	}
	return int(r.ContentLength)
}

// ReadBody reads a request's body, within the limits of size and time.
func ReadBody(w http.ResponseWriter, r *http.Request, into *bytes.Buffer) error {
	if r.ContentLength > api.MaxBodyBytes {
		return handler.BodyTooLarge()
	}
	_, err := into.ReadFrom(http.MaxBytesReader(w, r.Body, api.MaxBodyBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return handler.BodyTooLarge()
	} else if err != nil {
		return errors.New("the body was cut short or came too slowly")
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // or it would end a long wait
	return nil
}

func (b *binding) decodeQuery(r *http.Request, request reflect.Value) error {
	if r.URL.RawQuery == "" {
		return nil
	}
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return fmt.Errorf("the query string is malformed: %.100q", err.Error())
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		i := slices.IndexFunc(b.query, func(key handler.Key) bool { return key.Name == name })
		if i < 0 {
			return fmt.Errorf("unknown query parameter %.100q; check its spelling", name)
		}
		if err := setParameter(request.FieldByIndex(b.query[i].Index), name, values[name]); err != nil {
			return err
		}
	}
	return nil
}

func setParameter(field reflect.Value, name string, texts []string) (err error) {
	if list, ok := field.Addr().Interface().(*[]string); ok {
		if *list = texts; name == "fields" {
			*list = strings.FieldsFunc(strings.Join(texts, ","), func(r rune) bool { return r == ',' })
		}
		return nil
	} else if len(texts) > 1 {
		return fmt.Errorf("the query parameter %q is repeated", name)
	}
	text := texts[0]
	if text == "" {
		return nil
	}
	switch target := field.Addr().Interface().(type) {
	case *int:
		*target, err = strconv.Atoi(text)
	case *int64:
		*target, err = strconv.ParseInt(text, 10, 64)
	case **int64:
		*target = new(int64)
		**target, err = strconv.ParseInt(text, 10, 64)
	case *bool:
		*target, err = strconv.ParseBool(text)
	case *time.Time:
		// An unescaped + in an offset arrives as a space.
		*target, err = time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+"))
	default:
		field.SetString(strings.ToValidUTF8(text, "\ufffd"))
	}
	if err != nil {
		return fmt.Errorf("%s must be %s, not %.100q", name, handler.Describe(field.Type()), text)
	}
	return nil
}

func (b *binding) decodeHeaders(r *http.Request, request reflect.Value) error {
	for _, header := range b.headers {
		field := request.FieldByIndex(header.key.Index)
		for _, text := range r.Header[header.name] {
			// A browser that resumes a stream repeats its URL, so there the header is the newer of the two.
			if sent := field.String(); sent != "" && sent != text && b.op.Method != http.MethodGet {
				return fmt.Errorf("the %s header differs from another, or from %s in the body", header.name, header.key.Name)
			}
			field.SetString(text)
		}
	}
	if b.op.Name == "batch" && r.Header["Idempotency-Key"] != nil {
		return errors.New("a batch takes no Idempotency-Key header: give each of its writes an idempotency_key")
	}
	return nil
}
