package codec_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestAStoredInputWithARenamedFieldIsRefused(t *testing.T) {
	type payment struct {
		Amount int             `json:"amount"`
		Note   string          `json:"note,omitempty"`
		Lines  []line          `json:"lines,omitempty"`
		ByName map[string]line `json:"by_name,omitempty"`
		Next   *payment        `json:"next"`
		Fee    *fee            `json:"fee"`
		Any    any             `json:"any,omitempty"`
	}
	for input, want := range map[string]string{
		``:                            "",
		`{}`:                          "",
		`{'amount':1,'cents':1}`:      "",
		`{'amount':1,'memo':'a'}`:     "",
		`{'any':{'cents':1}}`:         "",
		`{'amount':1,'lines':[{}]}`:   "",
		`{'fee':{'amount':1}}`:        "",
		`{'amount':1,'fee':{}}`:       "",
		`{'amount':1,'fee':{'n':1}}`:  "",
		`{'cents':1}`:                 `lacks the required field 'amount' and has the unknown field 'cents'`,
		`{'Amount':1}`:                `unknown field 'Amount'`,
		`{'amount':null,'cents':1}`:   `required field 'amount'`,
		`{'amount':1,'next':{'a':1}}`: `required field 'next.amount' and has the unknown field 'next.a'`,

		`{'amount':1,'lines':[{'n':1,'id':'a'}]}`:        `fields 'lines.0.sku', 'lines.0.qty' and has the unknown fields 'lines.0.n', 'lines.0.id'`,
		`{'amount':1,'by_name':{'k':{'sku':'a','n':1}}}`: `'by_name.k.qty'`,
		`{'amount':1,'sku':'a','lines':[{'qty':1}]}`:     `required field 'lines.0.sku' and has the unknown field 'sku'`,
		`{'amount':1,'fee':{'cents':1}}`:                 `required field 'fee.amount' and has the unknown field 'fee.cents'`,

		strings.Repeat(`{'next':`, 9999) + `{'cents':1}` + strings.Repeat("}", 9999): `.next.cents'`,
	} {
		err := codecOf[payment]().DecodeStored([]byte(quotes(input)), new(payment))
		if got := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(got, quotes(want)) || len(got) > 1200 {
			t.Errorf("%.80s: got %v, want %s", input, err, want)
		}
	}

	var got payment
	if err := codecOf[payment]().DecodeStored([]byte(`{"note":"a","new":true,"amount":5}`), &got); err != nil || got.Amount != 5 || got.Note != "a" {
		t.Errorf("got %+v, %v", got, err)
	}
}

// A fee unmarshals itself, and also reads its field's old name, "n".
type fee struct {
	Amount int `json:"amount"`
}

func (f *fee) UnmarshalJSON(data []byte) error {
	var v struct{ Amount, N int }
	err := json.Unmarshal(data, &v)
	f.Amount = v.Amount + v.N
	return err
}
