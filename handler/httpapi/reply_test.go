package httpapi

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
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
		size := []int{0, 8, longValueBytes - 1, longValueBytes, 5 * longValueBytes}[random.IntN(5)]
		if size == 0 {
			return nil
		} else if size >= longValueBytes {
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
		respond(filled, http.StatusConflict, reply, handler.ReplySize{LargestItem: longValueBytes})
		if filled.Body.String() != plain.Body.String() {
			t.Fatalf("got %.300s, want %.300s", filled.Body, plain.Body)
		}
		if got, want := filled.Header().Get("Content-Length"), strconv.Itoa(plain.Body.Len()); got != want {
			t.Fatalf("got the length %s, want %s", got, want)
		}
	}
}

func TestALongValueIsReadBackCompactAndOtherwiseAsSent(t *testing.T) {
	g, text := newGateway(t), strings.Repeat(`\u0041 é`, longValueBytes)
	if reply := g.send(handler.Named("set"), "note", "", "{\"value\": {\r\n \"text\": \""+text+"\", \"n\": [1.10, 9007199254740993]\n}}", time.Minute); reply.Code != http.StatusOK {
		t.Fatal(reply.Body)
	}
	want := `"value":{"text":"` + text + `","n":[1.10,9007199254740993]}`
	for _, op := range []string{"get", "query", "history", "class-history", "blame", "why"} {
		if body := g.send(handler.Named(op), "note", "", "", time.Minute).Body; !api.JSON(body.Bytes()).IsValid() || !strings.Contains(body.String(), want) {
			t.Errorf("%s gave %.300s", op, body)
		}
	}
}
