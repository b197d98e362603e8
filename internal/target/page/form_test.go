package page

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"
)

func formOf(t *testing.T, body, contentType string) *Form {
	t.Helper()
	selector, _ := Compile("form")
	form, err := ReadForm([]byte(body), contentType, selector, "a", nil)
	if err != nil {
		t.Fatalf("%s: %v", body, err)
	}
	return form
}

func TestAFormSendsWhatABrowserWould(t *testing.T) {
	for fields, want := range map[string]string{
		`<input type=hidden name=t value="a&amp;b c"><input value=nameless><input name=empty>`:                                  "t=a%26b+c&empty=",
		`<input type=checkbox name=c checked><input type=checkbox name=d><input type=CHECKBOX name=e value=1 checked>`:          "c=on&e=1",
		`<input type=radio name=r value=1 checked><input type=radio name=r value=2 checked><input type=radio name=s>`:           "r=2",
		`<select name=s><option disabled>x<option> y  z <option>w</select><select name=t size=3><option>x</select>`:             "s=y+z",
		`<select name=m multiple><option selected>1<option>2<optgroup><option selected value=3>c</select>`:                      "m=1&m=3",
		`<select name=s><option selected disabled>x<option>y</select><input name=r readonly value=1>`:                           "r=1",
		`<input name=d disabled><fieldset disabled><legend><input name=l></legend><input name=e></fieldset>`:                    "l=",
		`<template><form></form><input name=t></template><noscript><input name=n></noscript><input name=after>`:                 "after=",
		`<input type=reset name=r><button type=button name=b></button><button name=x value=1></button><button name=y></button>`: "x=1",
		`<input type=submit name=op value=Delete><input type=submit name=op value=Save>`:                                        "op=Save",
		`<input type=image name=go><input type=file name=f value=x><input type=hidden name=_charset_>`:                          "go.x=0&go.y=0&f=&_charset_=UTF-8",
		`<input name=other form=g></form><input name=outside form=f><input name=stray><form id=g>`:                              "outside=",
		"<textarea name=t>\n\n&lt;b> \r\n2\n</textarea><input type=hidden name=h value='1\r\n2'>":                               "t=%0A%3Cb%3E+%0D%0A2%0A&h=1%0D%0A2",
		`<input type=textarea name=t value=kept><input type=select name=s value=too><select name=z size=1px><option>x</select>`: "t=kept&s=too&z=x",
		`<fieldset disabled><legend><input name=l></legend><legend><input name=m></legend></fieldset><input type=image name=.>`: "l=&..x=0&..y=0",
		`<p dir=RTL><input name=t dirname=d><input type=tel name=u dirname=e><input type=number name=v dirname=f></p>`:          "t=&d=rtl&u=&e=ltr&v=",
		`<input name=t dir=auto dirname=d value="1 &#1488;"><input name=u dir=auto dirname=e value=b>`:                          "t=1+%D7%90&d=rtl&u=b&e=ltr",
		"<textarea name=t>\r\nx</textarea><input\r\nname=u\r\n>":                                                                "t=x&u=",
		`<svg><title/><style /><path d=""/></svg><input name=t value=kept><textarea name=u /><b></textarea>`:                    "t=kept&u=%3Cb%3E",
		`<button commandfor=d command=show-modal></button><button formmethod=dialog></button><input type=submit name=save>`:     "save=Submit",
	} {
		body, _ := formOf(t, `<form id=f><input name=a>`+fields+`</form>`, "text/html; charset=utf-8").Encode("POST")
		if string(body) != "a=&"+want {
			t.Errorf("%s: got %s, want a=&%s", fields, body, want)
		}
	}
}

func TestABadlyNestedFormKeepsItsFields(t *testing.T) {
	for _, page := range []string{
		`<table><form><tr><td><input name=a><td><input name=b></tr></form></table><input name=c>`,
		`<div><form><input name=a></div><input name=b></form><input name=c></html>`,
	} {
		if body, _ := formOf(t, page, "").Encode("POST"); string(body) != "a=&b=" {
			t.Errorf("%s: got %s", page, body)
		}
	}
}

func TestAnIconsEmptyTitleDoesNotCutAPageShort(t *testing.T) {
	const start = `<html><body><svg><title/></svg><p>12`
	for text, want := range map[string]error{start + `99</p></body></html><!-- cached -->`: nil, start: ErrCutShort} {
		_, err := Parse([]byte(text), "")
		if !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", text, err, want)
		}
	}
}

func TestAFormIsSentInItsCharacterSet(t *testing.T) {
	for attribute, want := range map[string]string{
		"": "a=%E9%26%231078%3B", "accept-charset=UTF-8": "a=%C3%A9%D0%B6", "accept-charset=utf-8,latin1": "a=%C3%A9%D0%B6", "accept-charset=utf-16": "a=%C3%A9%D0%B6",
	} {
		body, _ := formOf(t, "<form "+attribute+"><input name=a value='\xe9&#1078;'></form>", "text/html; charset=iso-8859-1").Encode("POST")
		if string(body) != want {
			t.Errorf("got %s, want %s", body, want)
		}
	}
}

func TestTheButtonMayChooseAddressMethodAndEncoding(t *testing.T) {
	form := formOf(t, `<base href=/b/><form action=x><input name=a value=1><input type=file name=f><input name='App\Item"'>
		<button formaction=y formmethod=post formenctype=multipart/form-data>Save</button></form>`, "")
	if form.Method != http.MethodPost || form.Action != "y" || form.Base != "/b/" {
		t.Errorf("got %+v", form)
	}
	body, contentType := form.Encode(form.Method)
	_, parameters, _ := mime.ParseMediaType(contentType)
	parts, got := multipart.NewReader(strings.NewReader(string(body)), parameters["boundary"]), ""
	for part, err := parts.NextPart(); err == nil; part, err = parts.NextPart() {
		content, _ := io.ReadAll(part)
		got += part.Header.Get("Content-Disposition") + ":" + string(content) + "\n"
	}
	if want := "form-data; name=\"a\":1\nform-data; name=\"f\"; filename=\"\":\nform-data; name=\"App\\Item%22\":\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzAnyPageCanBeRead(f *testing.F) {
	f.Add("<form><select name=a><option></select><textarea name=b>\r</textarea><input/name=a></form><p>1<sup>22</sup></p>")
	selector, _ := Compile("form, input, p")
	f.Fuzz(func(t *testing.T, body string) {
		FieldsAround([]byte(body), "", selector)
		if form, err := ReadForm([]byte(body), "", selector, "a", nil); err == nil {
			form.Encode("POST")
		}
		if p, err := Parse([]byte(body), ""); err == nil {
			p.Text(selector, '.')
			if p.Suggest(selector, "a") == "" {
				t.Error("no remedy")
			}
		}
	})
}
