// Package configfile reads TOML strictly, with durations and sizes as people write them.
package configfile

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-viper/mapstructure/v2"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Daemon holds the settings that mean nothing to the library.
type Daemon struct {
	Socket string `toml:"socket"`
	Listen string `toml:"listen"`
	// StoreURL names a fleet's Valkey or Redis.
	StoreURL string `toml:"store"`
	// LogLevel is "debug", which logs each decision, "info", "warn" or "error".
	LogLevel string `toml:"log_level"`
	// OTLP is a collector's base URL, for traces.
	OTLP string `toml:"otlp"`
}

const maxBytes = 4 << 20

// Load fills the struct that into points to, by its toml tags.
func Load(path string, into any) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := decode(file, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func decode(file io.Reader, into any) error {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return err
	}
	if len(text) > maxBytes {
		return fmt.Errorf("the file is larger than %s", humanize.IBytes(maxBytes))
	}
	var tree map[string]any
	if err := toml.Unmarshal(text, &tree); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			// Only the setting's name is quoted, since its value may be a key.
			row, _ := syntax.Position()
			name, value, found := strings.Cut(strings.Split(string(text), "\n")[row-1], "=")
			if found {
				return fmt.Errorf("line %d, %.40q: %w (%s)", row, strings.TrimSpace(name), err, hint(value))
			}
			return fmt.Errorf("line %d: %w", row, err)
		}
		return err
	}
	if err := expandHome(tree, "socket", "data_dir", "record", "semantic", "model"); err != nil {
		return err
	}
	var seen mapstructure.Metadata
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: into, TagName: "toml", Squash: true, Metadata: &seen,
		DecodeHook: mapstructure.ComposeDecodeHookFunc(convert, mapstructure.TextUnmarshallerHookFunc()),
	})
	if err != nil {
		return err
	}
	if err := decoder.Decode(tree); err != nil {
		if first, ok := errors.AsType[*mapstructure.DecodeError](err); ok {
			return fmt.Errorf("%s: %w", first.Name(), first.Unwrap())
		}
		return err
	}
	if len(seen.Unused) > 0 {
		slices.Sort(seen.Unused)
		return fmt.Errorf("unknown setting %s (a setting belongs to the [table] above it, and a name with a dot goes in quotes)", strings.Join(seen.Unused, ", "))
	}
	return nil
}

// hint names the likeliest slip in a value that is not TOML.
func hint(value string) string {
	switch {
	case strings.ContainsAny(value, "“”‘’\u00a0\u3000"):
		return "retype its quotes and spaces: some are typographic ones"
	case strings.Contains(value, `\`):
		return "text with a backslash goes in single quotes"
	}
	return "text, durations and sizes go in quotes; true and false are lower case"
}

// expandHome reads a leading ~ as a shell would, in the named settings and tables.
func expandHome(tree map[string]any, names ...string) error {
	for _, name := range names {
		switch value := tree[name].(type) {
		case map[string]any:
			if err := expandHome(value, names...); err != nil {
				return err
			}
		case string:
			if rest, ok := strings.CutPrefix(value, "~/"); ok {
				home, err := os.UserHomeDir()
				if err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
				tree[name] = filepath.Join(home, rest)
			}
		}
	}
	return nil
}

// convert reads the short forms: durations, sizes, shares, one value for a list of one, and a name
// for a table of which it is the model.
func convert(_, to reflect.Type, value any) (any, error) {
	text, isText := value.(string)
	_, isFraction := value.(float64)
	switch {
	case to == reflect.TypeFor[time.Duration]():
		return ParseDuration(fmt.Sprint(value))
	case isFraction && (to.Kind() == reflect.Int || to.Kind() == reflect.Int64):
		return nil, fmt.Errorf("%v is not a whole number", value)
	case to.Kind() == reflect.Slice && reflect.TypeOf(value).Kind() != reflect.Slice:
		return []any{value}, nil
	case to.Kind() == reflect.Int64:
		return ParseSize(fmt.Sprint(value))
	case !isText && to.Kind() == reflect.String:
		return nil, errors.New("want one text, in quotes")
	case !isText:
		return value, nil
	case to.Kind() == reflect.Float64 || to.Kind() == reflect.Float32:
		digits, percent := strings.CutSuffix(text, "%")
		number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
		if err != nil {
			return nil, fmt.Errorf(`%.40q is not a number such as 0.05 or "5%%"`, text)
		} else if percent {
			number /= 100
		}
		return number, nil
	case to.Kind() == reflect.Int || to.Kind() == reflect.Bool:
		return nil, errors.New("a number, true or false goes without quotes")
	case to.Kind() == reflect.Struct && to.Name() == "Target":
		return map[string]any{"model": text}, nil
	}
	return value, nil
}

// ParseSize reads a number of bytes, such as 512MB.
func ParseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	bare := !strings.ContainsAny(strings.ToLower(text), "bkmgtpe")
	// The parser drops commas, which makes 15 of 1,5. A bare 512 is not meant as bytes.
	if err != nil || size > math.MaxInt64 || strings.Contains(text, ",") || bare && size > 0 && size < 100_000 {
		return 0, fmt.Errorf("%.40q is not a size with a unit, such as 512MB or 1.5GB", text)
	}
	return int64(size), nil
}

// ParseDuration is [time.ParseDuration] for lengths of time that are not negative, with days too.
func ParseDuration(text string) (time.Duration, error) {
	const maxDays = 36500
	plain := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if number, ok := strings.CutSuffix(plain, "d"); ok {
		if days, err := strconv.ParseFloat(number, 64); err == nil && days >= 0 && days <= maxDays {
			return time.Duration(days * float64(24*time.Hour)), nil
		}
	}
	d, err := time.ParseDuration(plain)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%.40q is not a duration with a unit, such as 90s, 1h or 7d", text)
	}
	return d, nil
}
