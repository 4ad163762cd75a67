package httpapi

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/handler"
)

func TestAReplyWithGapsIsTheSameOnceFilled(t *testing.T) {
	random, long := rand.New(rand.NewPCG(1, 2)), 0
	value := func() api.JSON {
		size := []int{0, 8, handler.LongValueBytes - 1, handler.LongValueBytes, 5 * handler.LongValueBytes}[random.IntN(5)]
		if size == 0 {
			return nil
		} else if size >= handler.LongValueBytes {
			long++
		}
		ends := [][2]string{{`"\n`, `é"`}, {`[0.`, `]`}, {`{"`, `":0}`}}[random.IntN(3)]
		return api.JSON(ends[0] + strings.Repeat(strconv.Itoa(random.IntN(10)), size-len(ends[0]+ends[1])) + ends[1])
	}
	for range 50 {
		long = 0
		var batch api.BatchReply
		var history api.HistoryPage
		for range random.IntN(4) {
			record := &api.Record{Record: "c/r", Fields: map[string]api.Field{}}
			for i := range random.IntN(4) {
				record.Fields[fmt.Sprint("f", i)] = api.Field{Value: value(), Evidence: strings.Repeat("0", random.IntN(2000))}
			}
			batch.Results = append(batch.Results, api.Result{Record: record}, api.Result{Write: new(api.WriteReply)})
			history.History = append(history.History, api.HistoryRow{Value: value(), Invocation: value()})
		}
		reply := []any{&batch, &history, &api.WhyNode{Value: value(), Premises: []*api.WhyNode{{Value: value()}}}}

		if gaps, _ := marshalWithGaps(new(strings.Builder), reply); len(gaps) != long {
			t.Fatalf("got %d gaps for %d long values", len(gaps), long)
		}
		plain, filled := httptest.NewRecorder(), httptest.NewRecorder()
		Respond(plain, http.StatusConflict, reply)
		respond(filled, http.StatusConflict, reply, handler.ReplySize{InLongValues: 1})
		if filled.Body.String() != plain.Body.String() {
			t.Fatalf("got %.300s, want %.300s", filled.Body, plain.Body)
		}
		if got, want := filled.Header().Get("Content-Length"), strconv.Itoa(plain.Body.Len()); got != want {
			t.Fatalf("got the length %s, want %s", got, want)
		}
	}
}

// writes records each write of a reply by itself.
type writes struct {
	http.ResponseWriter
	parts []string
}

func (w *writes) Write(part []byte) (int, error) {
	w.parts = append(w.parts, string(part))
	return len(part), nil
}

func TestALongValueIsSentByItselfCompactAndOtherwiseAsWritten(t *testing.T) {
	g, text := newGateway(t), strings.Repeat(`\u0041 é`, handler.LongValueBytes/8)
	sent, want := "{\r\n \"text\": \""+text+"\", \"n\": [1.10, 9007199254740993]\n}", `{"text":"`+text+`","n":[1.10,9007199254740993]}`
	g.send(handler.Named("set"), "note", "", `{"value": `+sent+`}`, time.Minute)
	g.send(handler.Named("append"), "log", "", `{"entry": `+sent+`}`, time.Minute)
	for _, name := range []string{"get", "query", "entries", "history", "class-history"} {
		op, reply := handler.Named(name), &writes{ResponseWriter: httptest.NewRecorder()}
		g.ServeHTTP(reply, httptest.NewRequest(op.Method, pathOf(op, "log"), nil))
		if body := strings.Join(reply.parts, ""); !api.JSON(body).IsValid() || !slices.Contains(reply.parts, want) {
			t.Errorf("%s gave, in %d writes, %.300s", name, len(reply.parts), body)
		}
	}
}
