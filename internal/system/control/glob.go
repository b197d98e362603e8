package control

// Matches follows Valkey's globs, in which, unlike path.Match's, a star crosses slashes.
func Matches(pattern, key string) bool {
	// After a mismatch, the last star takes one byte more.
	starred, afterStar, taken := false, "", ""
	for key != "" {
		if pattern != "" && pattern[0] == '*' {
			pattern = pattern[1:]
			starred, afterStar, taken = true, pattern, key
		} else if rest, ok := matchByte(pattern, key[0]); ok {
			pattern, key = rest, key[1:]
		} else if starred {
			taken = taken[1:]
			pattern, key = afterStar, taken
		} else {
			return false
		}
	}
	for pattern != "" && pattern[0] == '*' {
		pattern = pattern[1:]
	}
	return pattern == ""
}

// matchByte tries the pattern's first element, and returns what follows it.
func matchByte(pattern string, b byte) (rest string, ok bool) {
	switch {
	case pattern == "":
		return "", false
	case pattern[0] == '[':
		return matchClass(pattern[1:], b)
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == b
	default:
		return pattern[1:], pattern[0] == '?' || pattern[0] == b
	}
}

func matchClass(class string, b byte) (rest string, ok bool) {
	negated := class != "" && class[0] == '^'
	if negated {
		class = class[1:]
	}
	for class != "" && class[0] != ']' {
		switch {
		case class[0] == '\\' && len(class) > 1:
			ok, class = ok || class[1] == b, class[2:]
		case len(class) > 2 && class[1] == '-':
			ok, class = ok || min(class[0], class[2]) <= b && b <= max(class[0], class[2]), class[3:]
		default:
			ok, class = ok || class[0] == b, class[1:]
		}
	}
	return class[min(1, len(class)):], ok != negated
}
