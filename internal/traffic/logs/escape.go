package logs

import (
	"bytes"
	"encoding/hex"
	"strings"
)

// hexByte reads the two hexadecimal digits that may begin text.
func hexByte(text []byte) (byte, bool) {
	var decoded [1]byte
	if len(text) < 2 {
		return 0, false
	}
	_, err := hex.Decode(decoded[:], text[:2])
	return decoded[0], err == nil
}

// cutQuoted splits text, which follows an opening quote, at the closing one.
func cutQuoted(text []byte) (inside, rest []byte, ok bool) {
	for from := 0; ; {
		quote := bytes.IndexByte(text[from:], '"')
		if quote < 0 {
			return nil, nil, false
		}
		quote += from
		backslashes := 0
		for backslashes < quote && text[quote-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return text[:quote], text[quote+1:], true
		}
		from = quote + 1
	}
}

// appendUnescapedC undoes the backslash escapes of nginx, Apache and Valkey.
func appendUnescapedC(dst, text []byte) []byte {
	const letters, meanings = `"\abfnrtv`, "\"\\\a\b\f\n\r\t\v"
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 || at == len(text)-1 {
			return append(dst, text...)
		}
		dst, text = append(dst, text[:at]...), text[at+1:]
		if i := strings.IndexByte(letters, text[0]); i >= 0 {
			dst, text = append(dst, meanings[i]), text[1:]
		} else if c, ok := hexByte(text[1:]); ok && text[0] == 'x' {
			dst, text = append(dst, c), text[3:]
		} else {
			dst = append(dst, '\\')
		}
	}
}

// appendUnescapedURL undoes percent-encoding, and keeps a stray percent sign.
func appendUnescapedURL(dst, text []byte, inQuery bool) []byte {
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '+' && inQuery {
			c = ' '
		} else if c == '%' {
			if decoded, ok := hexByte(text[i+1:]); ok {
				c, i = decoded, i+2
			}
		}
		dst = append(dst, c)
	}
	return dst
}

// appendEscapedURL percent-encodes whatever could break a request line.
func appendEscapedURL(dst, text []byte) []byte {
	const digits = "0123456789ABCDEF"
	clean := 0
	for i, c := range text {
		if c <= ' ' || c >= 0x7f {
			dst = append(append(dst, text[clean:i]...), '%', digits[c>>4], digits[c&15])
			clean = i + 1
		}
	}
	return append(dst, text[clean:]...)
}
