package codec_test

import (
	"encoding/binary"
	"errors"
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

func FuzzReadText(f *testing.F) {
	for _, seed := range []string{"", "1", `{"é":"😀\ufffd"}`, "\ufffd漢", "\xff\xfe1", "\xff\xfe\x00\xd8", "\x00{\xdc\x00", "\"\xe9\x81\""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := codec.ReadText([]byte(text), "latin1", 3*len(text)); err == nil {
			if !utf8.Valid(got.UTF8) || got.SourceOffset(len(got.UTF8)) != len(text) {
				t.Errorf("%q gave %+v", text, got)
			}
			_ = got.CheckJSON() // It must not panic.
		}
		if text = "[" + text; !utf8.ValidString(text) {
			return
		}
		for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
			for _, data := range [][]byte{wide(order, text), wide(order, "\ufeff"+text)} {
				if got, err := codec.ReadText(data, "", len(text)); err != nil || string(got.UTF8) != text {
					t.Errorf("%q gave %q, %v; want %q", data, got.UTF8, err, text)
				}
				if _, err := codec.ReadText(data, "", len(text)-1); !errors.Is(err, codec.ErrTextTooLarge) {
					t.Errorf("%q over its limit gave %v", data, err)
				}
			}
		}
	})
}

func TestAQuerysBooleanHasAnyLetterCase(t *testing.T) {
	var got struct{ A, B bool }
	got.B = true
	if err := codec.For(reflect.TypeOf(got)).DecodeQuery([]byte("A=True&B=FALSE"), &got); err != nil || !got.A || got.B {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestErrorsCountTheSendersBytes(t *testing.T) {
	for data, want := range map[string]string{
		"\ufeff[x]":                     "JSON at byte 4",
		"\ufeff\"\xe9\"":                "UTF-8 at byte 4",
		"[\"\xe9\xe9\",x]":              "JSON at byte 6",
		"\"\x81\"":                      "Windows-1252 at byte 1",
		"\xff\xfe1\x002":                "UTF-16 at byte 4",
		"\"\x00\x00\xd8\"\x00":          "UTF-16 at byte 2",
		"\xff\xfe\x00\x001\x00\x00\x00": "UTF-32",
		string(wide(binary.LittleEndian, "\ufeff[\"😀\",x]")): "JSON at byte 14",
		string(wide(binary.BigEndian, `{"é":1,"\u00e9":2}`)): `"é" appears twice, again at byte 14`,
		string(wide(binary.BigEndian, `1 2`)):                "at byte 4",
	} {
		text, err := codec.ReadText([]byte(data), "ISO-8859-1", 100)
		if err == nil {
			err = text.CheckJSON()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", data, err, want)
		}
	}
}
