package policy

import (
	"math/rand/v2"
	"strings"
	"testing"

	"kslate.dev/kslate/api"
)

func TestOnlyNestingCountsAgainstTheLimitOfDepth(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	many := strings.Repeat("[{", api.MaxValueDepth)
	wraps := [][2]string{{`[`, `]`}, {`{"a":`, `}`}, {`["` + many + `",`, `]`}, {`{"` + many + `":`, `}`}}
	for range 300 {
		text, levels, kinds := "0", api.MaxValueDepth-2+random.IntN(5), 1+random.IntN(len(wraps))
		for range levels {
			wrap := wraps[random.IntN(kinds)]
			text = wrap[0] + text + wrap[1]
		}
		if refused := sizeFault(&api.Write{Value: api.JSON(text)}) != nil; refused != (levels > api.MaxValueDepth) {
			t.Fatalf("%d levels are refused: %v, in %.200s", levels, refused, text)
		}
	}
}
