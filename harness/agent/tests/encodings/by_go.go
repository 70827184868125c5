// Prints each value of values.json as Go's libraries encode it, between two marks.
//
// Run: go run by_go.go > go.txt
package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"html"
	"net/url"
	"os"
	"strconv"
)

func toJSON(value string) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func main() {
	var values []string
	file, _ := os.ReadFile("values.json")
	if err := json.Unmarshal(file, &values); err != nil {
		panic(err)
	}
	for _, value := range values {
		data, inXML := []byte(value), bytes.Buffer{}
		xml.EscapeText(&inXML, data)
		for _, verb := range []string{"%q", "%+q", "%v", "%x", "% X", "%# x"} {
			fmt.Printf("«"+verb+"»\n", data)
		}
		for _, text := range []string{
			fmt.Sprintf("%#v", data)[len("[]byte"):],
			toJSON(value), strconv.Quote(toJSON(value)), toJSON(strconv.Quote(toJSON(value))),
			url.QueryEscape(value), url.PathEscape(value), url.User(value).String(),
			toJSON(url.PathEscape(value)), html.EscapeString(value), inXML.String(),
			toJSON(inXML.String()), base64.RawURLEncoding.EncodeToString(data),
		} {
			fmt.Printf("«%s»\n", text)
		}
	}
}
