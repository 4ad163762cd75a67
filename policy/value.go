package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"kslate.dev/kslate/api"
)

// A schema's checks use exact arithmetic, whose cost grows with a number's digits and exponent.
const maxCheckedDigits = 1000

var typeOfKind = map[jsontext.Kind]api.Type{
	'"': api.TypeString, '0': api.TypeNumber, 't': api.TypeBoolean, 'f': api.TypeBoolean, '{': api.TypeObject, '[': api.TypeArray, 'n': "null",
}

// Check says why a value does not fit the field's type or schema.
func (f *Field) Check(value api.JSON) error {
	actual := typeOfKind[value.Kind()]
	if f.Type == api.TypeInteger && actual == api.TypeNumber && parseDecimal(string(value)).exponent >= 0 {
		actual = api.TypeInteger
	}
	if f.Type != api.TypeAny && f.Type != actual {
		return fmt.Errorf("%s has type %s, and this value has type %s", f.Name, f.Type, actual)
	}
	if f.Schema == nil {
		return nil
	}
	decoded, err := jsonschema.UnmarshalJSON(bytes.NewReader(value))
	if err != nil {
		return err
	}
	if hasHugeNumber(decoded) {
		return fmt.Errorf("%s has a schema, so its numbers may have at most %d digits before and after the point", f.Name, maxCheckedDigits)
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](f.Schema.Validate(decoded)); ok {
		_, causes, _ := strings.Cut(invalid.Error(), "\n") // the first line only names the schema
		return fmt.Errorf("the value does not meet the schema of %s: %.1000s", f.Name, strings.Join(strings.Fields(strings.TrimPrefix(causes, "- ")), " "))
	}
	return nil
}

func hasHugeNumber(value any) bool {
	switch value := value.(type) {
	case json.Number:
		d := parseDecimal(string(value))
		return len(value) > 2*maxCheckedDigits || d.exponent < -maxCheckedDigits || int64(len(d.digits))+d.exponent > maxCheckedDigits
	case []any:
		return slices.ContainsFunc(value, hasHugeNumber)
	case map[string]any:
		for _, member := range value {
			if hasHugeNumber(member) {
				return true
			}
		}
	}
	return false
}

// decimal is digits × 10^exponent, with no zero at either end of the digits. Equal numbers are equal decimals.
type decimal struct {
	negative bool
	digits   string
	exponent int64
}

// parseDecimal reads a valid JSON number in time that is linear in its length.
func parseDecimal(number string) decimal {
	mantissa, power, _ := strings.Cut(strings.ToLower(number), "e")
	exponent, _ := strconv.ParseInt(power, 10, 48) // 0 if absent, clamped if vast
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	padded := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(padded, "0")
	if digits == "" {
		return decimal{}
	}
	return decimal{negative, digits, exponent + int64(len(padded)-len(digits)-len(fraction))}
}

// tooDeep reports whether valid JSON nests objects and arrays past the limit.
func tooDeep(value api.JSON) bool {
	if kind := value.Kind(); kind != '{' && kind != '[' {
		return false
	} else if bytes.Count(value, []byte("{"))+bytes.Count(value, []byte("[")) <= api.MaxValueDepth {
		return false // counting is far quicker than parsing
	}
	for dec := jsontext.NewDecoder(bytes.NewBuffer(value)); dec.StackDepth() <= api.MaxValueDepth; {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}
