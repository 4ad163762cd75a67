package main_test

import (
	"fmt"
	"slices"
	"testing"
)

const scopeTest = `
fields:
  public_note: {type: string}
  secret_note: {type: string}
  narrow_log:  {mode: append}
  drop_box:    {type: string}
roles:
  full:   {identities: [apikey:full], read: ["*"], write: ["*"]}
  narrow: {identities: [apikey:narrow], read: [public_note, narrow_log], write: [narrow_log, drop_box]}
`

func (s *scene) scopeTest() (full, narrow agent) {
	s.Helper()
	s.define(scopeTest)
	full = s.as("full")
	full.set("s-2", "public_note", `{"value":"anyone in the class may read this","expected_version":0}`).ok()
	full.set("s-2", "secret_note", `{"value":"hunter2","expected_version":0}`).ok()
	return full, s.as("narrow")
}

func denied(record, field string) string {
	return fmt.Sprintf(`{"error":"SCOPE_DENIED","record":%q,"field":%q}`, record, field)
}

func TestARequestCannotNameItsAuthor(t *testing.T) {
	onBoth(t, func(s *scene) {
		s.defineIncidents()
		communicator := s.as("communicator")
		const mismatch = `{"error":"IDENTITY_MISMATCH","field":"customer_updates","record":"$C/inc-4471"}`
		for _, author := range []string{`"sa:kagent/diagnoser"`, `"apikey:communicator"`, `null`, `""`, `7`} {
			communicator.append("inc-4471", "customer_updates", `{"entry":"we are investigating","evidence":"status page","author":`+author+`}`).
				refused("IDENTITY_MISMATCH").is(mismatch)
		}
		for _, row := range s.as("operator").history("inc-4471").count(5).items() {
			row.is(`{"at":"<time>","field":"customer_updates","op":"append","outcome":"IDENTITY_MISMATCH",
				"author":"apikey:communicator","identity_strength":"shared-secret","class_version":1}`)
		}

		write := step("append", "inc-4471", "customer_updates", `"entry":"we are investigating"`)
		communicator.call("POST", "/v1/commit", `{"author":null,"writes":[`+write+`]}`).refused("IDENTITY_MISMATCH")
		if r := communicator.call("POST", "/v1/batch", `{"author":null,"ops":[`+write+`]}`); r.code() != "IDENTITY_MISMATCH" {
			r.at("results").is("[" + mismatch + "]")
		}
		communicator.get("inc-4471").refused("NOT_FOUND")
	})
}

func TestEachRoleWritesOnlyItsOwnFields(t *testing.T) {
	onBoth(t, func(s *scene) {
		s.defineIncidents()
		grants := map[string][]string{
			"detector":     {"status", "affected_service", "symptoms"},
			"diagnoser":    {"hypotheses", "planned_action"},
			"remediator":   {"status", "remediation", "actions_taken"},
			"communicator": {"customer_updates"},
			"operator":     {},
		}
		for role, granted := range grants {
			caller, token := s.as(role), ""
			check := func(field string, r *reply) {
				if slices.Contains(granted, field) {
					r.ok()
				} else {
					r.refused("SCOPE_DENIED").is(denied("$C/"+role, field))
				}
			}
			claim := caller.claim(role, "remediation", `{"ttl_seconds":600}`)
			check("remediation", claim)
			token, _ = claim.at("lease_token").json.(string)
			check("status", caller.set(role, "status", `{"value":"open","expected_version":0}`))
			check("affected_service", caller.set(role, "affected_service", `{"value":"checkout"}`))
			check("planned_action", caller.set(role, "planned_action", `{"value":{},"expected_version":0,"evidence":"e","based_on":{"symptoms":0}}`))
			check("actions_taken", caller.append(role, "actions_taken", `{"entry":"x","lease_token":"`+token+`"}`))
			for _, log := range []string{"symptoms", "hypotheses", "customer_updates"} {
				check(log, caller.append(role, log, `{"entry":"x","evidence":"e"}`))
			}
			s.as("operator").get(role + "/history?outcome=SCOPE_DENIED&author=apikey:" + role).at("history").count(8 - len(granted))
		}
	})
}

func TestReadWriteAndClaimAreSeparate(t *testing.T) {
	onBoth(t, func(s *scene) {
		s.define(workbenchFields + `
roles:
  writer:  {identities: [apikey:alice], write: ["*"]}
  claimer: {identities: [apikey:bob], claim: ["*"]}
`)
		writer, claimer := s.as("alice"), s.as("bob")
		writer.put("r1", "scratch", "1")
		writer.claim("r1", "lock", `{}`).is(denied("$C/r1", "lock"))
		claimer.claim("r1", "lock", `{}`).ok()
		claimer.set("r1", "scratch", `{"value":2}`).is(denied("$C/r1", "scratch"))
		for _, blind := range []agent{writer, claimer} {
			blind.get("r1").is(`{"record":"$C/r1","record_version":2,"fields":{}}`)
		}
	})
}

func TestRolesAddUpWhateverTheirOrder(t *testing.T) {
	onBoth(t, func(s *scene) {
		exact := "  %s: {identities: [apikey:alice], read: [note], write: [scratch]}\n"
		wildcard := "  %s: {identities: [\"apikey:*\"], read: [scratch], claim: [lock]}\n"
		for i, roles := range []string{exact + wildcard, wildcard + exact} {
			s.define(workbenchFields + "roles:\n" + fmt.Sprintf(roles, "a", "b"))
			record, alice := fmt.Sprint("r", i), s.as("alice")
			alice.put(record, "scratch", "1")
			alice.claim(record, "lock", `{}`).ok()
			alice.get(record + "?fields=note,scratch").ok()
			s.as("bob").get(record + "?fields=scratch").ok()
			s.as("bob").get(record + "?fields=note").refused("SCOPE_DENIED")
		}
	})
}

func TestAPatternMatchesWholeSegmentsOfOneScheme(t *testing.T) {
	onBoth(t, func(s *scene) {
		s.define(workbenchFields + `
roles:
  others:
    identities: ["user:*", user:alice, "sa:apikey/*", sa:alice/alice, "oidc:ci/repo:org%2Fname", "mtls:corp/*", apikey:ali, apikey:alice2, apikey:Alice]
    read: ["*"]
`)
		s.as("alice").get("r1").refused("NO_ROLE")
	})
}

func TestNoRoleAndNoCredentialLeaveNoRow(t *testing.T) {
	onBoth(t, func(s *scene) {
		s.defineIncidents()
		s.as("detector").put("inc-4471", "affected_service", `"checkout"`)
		stranger := s.as("stranger")
		for _, r := range []*reply{
			stranger.get("inc-4471"), stranger.get("inc-4471/history"), stranger.get("inc-4471/blame"),
			stranger.get("inc-4471/fields/symptoms/entries"), stranger.get("inc-4471/fields/status/why"),
			stranger.set("inc-4471", "status", `{"value":"open","expected_version":0}`), stranger.claim("inc-4471", "remediation", `{}`),
			s.as("admin").get("inc-4471"),
		} {
			r.refused("NO_ROLE").is(`{"error":"NO_ROLE","record":"$C/inc-4471"}`)
		}
		for _, path := range []string{"/v1/classes/$C", "/v1/records/$C", "/v1/history/$C", "/v1/watch/$C"} {
			stranger.call("GET", path, "").refused("NO_ROLE")
			stranger.call("GET", path+"-missing", "").refused("UNKNOWN_CLASS", "$C-missing")
		}
		s.bearing("wrong").set("inc-4471", "status", `{"value":"open","expected_version":0}`).is(unauthenticatedBody)
		s.as("operator").history("inc-4471").at("*.author").is(`["apikey:detector"]`)
	})
}

func TestReadsLeaveOutHiddenFields(t *testing.T) {
	onBoth(t, func(s *scene) {
		full, narrow := s.scopeTest()
		const visible = `{"record":"$C/s-2","record_version":2,"fields":{
			"public_note":{"value":"anyone in the class may read this","version":1,"author":"apikey:full","updated_at":"<time>"}}}`
		narrow.get("s-2").is(visible)
		narrow.get("s-2?at=2").is(visible)
		narrow.get("s-2?since=0").is(visible)
		narrow.query("").is(`{"records":[` + visible + `]}`)
		narrow.batch(step("get", "s-2", "", "")).is(`{"results":[` + visible + `]}`)
		narrow.history("s-2").at("*.field").is(`["public_note"]`)
		narrow.all("/v1/history/$C", "history").at("*.field").is(`["public_note"]`)
		narrow.get("s-2/blame").at("fields").is(`{"public_note":"<any>"}`)
		full.get("s-2").has(`{"fields":{"secret_note":{"value":"hunter2"}}}`)
	})
}

func TestNamingAHiddenFieldIsAnError(t *testing.T) {
	onBoth(t, func(s *scene) {
		full, narrow := s.scopeTest()
		// Neither the record's existence nor the field's shows.
		for _, record := range []string{"s-2", "missing"} {
			for _, field := range []string{"secret_note", "no_such_field"} {
				for _, path := range []string{"?fields=%s", "?fields=public_note,%s", "/history?field=%s", "/fields/%s/why", "/fields/%s/entries"} {
					narrow.get(record + fmt.Sprintf(path, field)).refused("SCOPE_DENIED").is(denied("$C/"+record, field))
				}
				narrow.set(record, field, `{"value":"x","expected_version":0}`).is(denied("$C/"+record, field))
				narrow.append(record, "narrow_log", `{"entry":1,"based_on":{"`+field+`":1}}`).is(denied("$C/"+record, field))
			}
		}
		for _, query := range []string{"fields=secret_note", "where=secret_note=hunter2", "where=secret_note!=x", "free=secret_note"} {
			narrow.query(query).refused("SCOPE_DENIED").has(`{"field":"secret_note"}`)
		}
		narrow.call("GET", "/v1/history/$C?field=secret_note", "").refused("SCOPE_DENIED")
		narrow.get("missing").refused("NOT_FOUND")
		full.get("s-2?fields=no_such_field").refused("UNKNOWN_FIELD", "no_such_field")
		full.set("s-2", "no_such_field", `{"value":1}`).refused("UNKNOWN_FIELD")
	})
}

func TestStaleOnAnUnreadableFieldGivesOnlyTheVersion(t *testing.T) {
	onBoth(t, func(s *scene) {
		full, narrow := s.scopeTest()
		full.set("s-2", "drop_box", `{"value":"hunter2","expected_version":0,"evidence":"hunter2"}`).ok()
		narrow.set("s-2", "drop_box", `{"value":"mine","expected_version":0}`).refused("STALE").lacks("hunter2", "apikey:full").is(`{
			"error":"STALE","record":"$C/s-2","field":"drop_box","message":"<text>","expected_version":0,"current_version":1,
			"current_value":null,"current_author":null,"current_evidence":null,"current_updated_at":null,"diff":[]}`)
		narrow.set("s-2", "drop_box", `{"value":"mine","expected_version":1}`).has(`{"version":2}`)
	})
}

func TestClassesShowOnlyWhatTheCallerMayTouch(t *testing.T) {
	onBoth(t, func(s *scene) {
		full, narrow := s.scopeTest()
		listed := func(caller agent) bool {
			return slices.Contains(caller.call("GET", "/v1/classes", "").ok().at("classes.*.name").list(), any(s.class))
		}
		if !listed(narrow) || listed(s.as("stranger")) || listed(s.as("admin")) {
			s.Error("the class must be listed for exactly those with a role in it")
		}
		view := narrow.call("GET", "/v1/classes/$C", "").lacks("secret_note", "apikey:full").has(`{"name":"$C","version":1,"your_roles":["narrow"],
			"fields":{"public_note":{"type":"string","mode":"versioned","can":["read"]},"narrow_log":{"can":["read","write"]},"drop_box":{"can":["write"]}}}`)
		view.at("roles").is(`{"narrow":"<any>"}`)
		full.call("GET", "/v1/classes/$C", "").has(`{"fields":{"secret_note":{"can":["read","write"]}}}`)
	})
}

func TestAFloorRefusesWeakerWrites(t *testing.T) {
	onBoth(t, func(s *scene) {
		const fields = `
fields:
  scratch:      {type: string, mode: soft, minIdentityStrength: shared-secret}
  irreversible: {type: string, mode: versioned, evidence: required, minIdentityStrength: pod-bound}
  declared:     {mode: append, minIdentityStrength: issuer-declared}
  plain:        {mode: soft}
  lock:         {mode: lease}
` + everyoneMayDoAnything
		s.define(fields)
		alice := s.as("alice")
		alice.put("inc-42", "plain", `"before the floor"`)
		s.define("minIdentityStrength: sa-bound" + fields)

		weak := func(field, floor string) string {
			return fmt.Sprintf(`{"error":"WEAK_IDENTITY","record":"$C/inc-42","field":%q,"required":%q,"presented":"shared-secret"}`, field, floor)
		}
		alice.set("inc-42", "irreversible", `{"value":"x","expected_version":0,"evidence":"e"}`).refused("WEAK_IDENTITY").is(weak("irreversible", "pod-bound"))
		alice.append("inc-42", "declared", `{"entry":1}`).is(weak("declared", "issuer-declared"))
		alice.claim("inc-42", "lock", `{}`).is(weak("lock", "sa-bound"))
		alice.set("inc-42", "plain", `{"value":1,"identity_strength":"pod-bound"}`).is(weak("plain", "sa-bound"))
		alice.claimNext("lock", `{}`).refused("WEAK_IDENTITY")
		alice.set("inc-42", "scratch", `{"value":"a note","identity_strength":"pod-bound"}`).ok()

		alice.get("inc-42").has(`{"fields":{"plain":{"value":"before the floor"}}}`)
		history := alice.history("inc-42")
		history.at("*.outcome").is(`["APPLIED","WEAK_IDENTITY","WEAK_IDENTITY","WEAK_IDENTITY","WEAK_IDENTITY","APPLIED"]`)
		history.lacks("pod-bound")
		alice.get("inc-42/blame").has(`{"fields":{"scratch":{"author":"apikey:alice","identity_strength":"shared-secret"}}}`)
	})
}

func TestCursorsAndEventIDsDoNotCountHiddenRows(t *testing.T) {
	onBoth(t, func(s *scene) {
		alice, _ := s.workbench()
		narrow := s.as("narrow")
		if first, second := narrow.watch(""), narrow.watch(""); first.lastID == second.lastID {
			s.Error("the ids of two idle watches show that nothing was written between them")
		}
		watch := narrow.watch("")
		sealed := map[string][]string{}
		for _, each := range []struct {
			record string
			hidden int
		}{{"quiet", 0}, {"busy", 200}} {
			record, hidden := each.record, each.hidden
			alice.put(record, "scratch", "1")
			alice.bulk(hidden+1, func(i int) string {
				if i < hidden {
					return step("set", record, "secret", `"value":1`)
				}
				return step("set", record, "scratch", `"value":2`)
			})
			sealed["cursors"] = append(sealed["cursors"], narrow.get(record+"/history?limit=1").text("next_cursor"))
			watch.row()
			watch.row()
			sealed["event ids"] = append(sealed["event ids"], watch.lastID)
		}
		// A record that the caller reads in full must not serve as a ruler for another.
		narrow.get("busy/history?cursor="+sealed["cursors"][0]).refused("BAD_REQUEST", "cursor")
		s.as("admin").apply("$C-other", workbench).ok()
		other := *s
		other.class += "-other"
		elsewhere, err := other.as("narrow").with("Last-Event-ID", watch.lastID).tryWatch("")
		s.must(err)
		if e, _ := elsewhere.news(); e.name != "reset" {
			s.Errorf("a watch with another class's id began with %+v", e)
		}
		// Positions in the clear, however encoded, would differ in length or agree in most places.
		for kind, pair := range sealed {
			if len(pair[0]) != len(pair[1]) {
				s.Fatalf("the %s %q differ in length", kind, pair)
			}
			same := 0
			for i := range len(pair[0]) {
				if pair[0][i] == pair[1][i] {
					same++
				}
			}
			if same > len(pair[0])/4 {
				s.Errorf("the %s %q are alike", kind, pair)
			}
		}
	})
}
