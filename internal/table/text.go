package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes limits a file, which is read whole.
const MaxBytes = 1 << 30

// Open returns a file's text for [Read]. The path "-" is standard input. encoding is "" for what Read
// takes as it is, or a name such as gbk or big5.
func Open(path, encoding string) (io.Reader, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	if info, err := file.Stat(); err == nil && info.Size() > MaxBytes {
		return nil, errTooLarge
	}
	if encoding == "" {
		text, err := readAll(file, transform.Nop)
		return bytes.NewReader(text), err
	}
	charset, err := htmlindex.Get(encoding)
	if err != nil {
		return nil, fmt.Errorf("unknown encoding %.40q: try gbk, big5, windows-1252 or utf-16le", encoding)
	}
	text, err := readAll(file, charset.NewDecoder())
	if at := bytes.IndexRune(text, utf8.RuneError); err == nil && at >= 0 {
		err = fmt.Errorf("line %d is not %s text: give another --encoding", lineAt(text, at), encoding)
	}
	return bytes.NewReader(text), err
}

var errTooLarge = fmt.Errorf("the file is larger than %d GiB: split it", MaxBytes>>30)

func readAll(r io.Reader, decoder transform.Transformer) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(decoder)), MaxBytes+1))
	if len(text) > MaxBytes {
		return nil, errTooLarge
	}
	return text, err
}

// readText returns valid UTF-8 whose lines end in \n or \r\n.
func readText(r io.Reader) ([]byte, error) {
	text, err := readAll(r, transform.Nop)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(text, []byte("PK\x03\x04")) || bytes.HasPrefix(text, []byte("\xd0\xcf\x11\xe0")) {
		return nil, errors.New(`this is a workbook or an archive, not text: save it as "CSV UTF-8"`)
	}
	if !bytes.Contains(text, []byte("\r\n")) && bytes.Contains(text, []byte("\r")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf(`line %d is not UTF-8 text: save the file as "CSV UTF-8", or name its encoding with --encoding (gbk, big5, windows-1252, utf-16le)`, number)
		}
	}
	// Joining files leaves their byte-order marks at the starts of lines.
	if mark := []byte("\n\ufeff"); bytes.Contains(text, mark) {
		text = bytes.ReplaceAll(text, mark, []byte("\n"))
	}
	return text, nil
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
