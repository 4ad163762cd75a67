package httpapi

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/handler"
)

func TestAKeyThatTheBodyDoesNotTakeIsRefusedEvenIfNull(t *testing.T) {
	g := newGateway(t)
	const inPath, ofAnotherOp = "belongs in the path", "does not take the key"
	for op, strays := range map[string]map[string][]string{
		"set":        {inPath: {"record", "field"}, ofAnotherOp: {"op", "entry", "ttl_seconds", "wait_seconds"}},
		"append":     {inPath: {"record", "field"}, ofAnotherOp: {"op", "value", "ttl_seconds", "wait_seconds"}},
		"claim":      {inPath: {"record", "field"}, ofAnotherOp: {"op", "value", "entry", "expected_version"}},
		"renew":      {inPath: {"record", "field"}, ofAnotherOp: {"op", "value", "entry", "expected_version", "wait_seconds"}},
		"release":    {inPath: {"record", "field"}, ofAnotherOp: {"op", "value", "entry", "expected_version", "ttl_seconds", "wait_seconds"}},
		"claim-next": {inPath: {"class", "field"}},
	} {
		strays["unknown key"] = []string{"valeu", "-", "Record"}
		for want, keys := range strays {
			for _, key := range keys {
				escaped := fmt.Sprintf(`\u%04x%s`, key[0], key[1:])
				for _, body := range []string{`{"` + key + `":null}`, `{"invocation":{"` + key + `":1},"` + escaped + `":0}`} {
					reply := g.send(handler.Named(op), "lock", "", body, time.Minute)
					var refusal api.Error
					err := json.Unmarshal(reply.Body.Bytes(), &refusal)
					if err != nil || reply.Code != http.StatusBadRequest || !strings.Contains(refusal.Message, want) || !strings.Contains(refusal.Message, `"`+key+`"`) {
						t.Errorf("%s with %s gave %s, want %q", op, body, reply.Body, want)
					}
				}
			}
		}
	}
}
