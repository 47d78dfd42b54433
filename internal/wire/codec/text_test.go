package codec_test

import (
	"encoding/binary"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/shardkeel/shardkeel/internal/wire/codec"
)

func wide(order binary.AppendByteOrder, text string) []byte {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"", "1", `{"é":"😀\ufffd"}`, "\ufffd漢", "\xff\xfe1", "\xff\xfe\x00\xd8", "\x00{\xdc\x00", "\"\xe9\x81\""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := codec.Text([]byte(text)); err == nil {
			if !utf8.Valid(got) {
				t.Errorf("%q gave %q", text, got)
			}
			_ = codec.CheckJSON(got) // It must not panic.
		}
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			return
		}
		marked := "\ufeff" + text
		for _, data := range [][]byte{[]byte(marked), wide(binary.LittleEndian, marked), wide(binary.BigEndian, marked)} {
			if got, err := codec.Text(data); err != nil || string(got) != text {
				t.Errorf("%q gave %q, %v; want %q", data, got, err, text)
			}
		}
	})
}

func TestPlainTextIsNotCopied(t *testing.T) {
	data := []byte(`{"name":"Zoë"}`)
	if n := testing.AllocsPerRun(10, func() { _, _ = codec.Text(data) }); n != 0 {
		t.Errorf("got %v allocations", n)
	}
}

func TestMalformedUTF16IsReplaced(t *testing.T) {
	if got, err := codec.Text([]byte("\xff\xfe\"\x00\x00\xd8\"\x00")); err != nil || string(got) != "\"\ufffd\"" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAQuerysBooleanHasAnyLetterCase(t *testing.T) {
	var got struct{ A, B bool }
	got.B = true
	if err := codec.For(reflect.TypeOf(got)).DecodeQuery([]byte("A=True&B=FALSE"), &got); err != nil || !got.A || got.B {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestErrorsNameTheCauseAndTheByte(t *testing.T) {
	for data, want := range map[string]string{
		"\ufeff[x]":                     "JSON at byte 1",
		"\ufeff\"\xe9\"":                "UTF-8 at byte 1",
		"[\"\xe9\xe9\"]":                "UTF-8 at byte 2",
		"\x1f\x8b\x08\x00":              "UTF-8 at byte 1; it must be uncompressed",
		"\xff\xfe1\x002":                "after its JSON value, at byte 1",
		"\xff\xfe\x00\x001\x00\x00\x00": "NUL at byte 0",
		"{\x00}\x00":                    "NUL at byte 1",
		"\x00{\x00}":                    "NUL at byte 0",
		string(wide(binary.LittleEndian, "\ufeff[\"😀\",x]")): "JSON at byte 8",
	} {
		text, err := codec.Text([]byte(data))
		if err == nil {
			err = codec.CheckJSON(text)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", data, err, want)
		}
	}
}
