<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="plugfest" tests="2" skipped="0" failures="2" errors="0" time="6.883">
    <testsuite name="plugfest" tests="2" skipped="0" errors="0" failures="2">
        <properties>
            <property name="kubernetes" value="1.34.3"/>
        </properties>
        <testcase name="again::converges-7dc910::1" classname="again" time="1.024">
            <failure message="converges">converges: expected `{event: Never}`, but there was no such event
  at explore/found/converges-7dc910.yaml:5 `expect: {event: Never}`, after 0.0s
  rule: Every wait ends in time, rest is reached, and from then on the wanted state stays.
  what led to it:
    0.0s steps: expect: {event: Never} (line 5)
</failure>
        </testcase>
        <testcase name="s::fails::block" classname="s" time="1.064">
            <failure message="converges">converges: expected `{event: Never}`, but there was no such event
  at scenario.yaml:5 `expect: {event: Never}`, after 0.1s
  rule: Every wait ends in time, rest is reached, and from then on the wanted state stays.
  what led to it:
    0.0s steps: expect: {event: Never} (line 5)
</failure>
        </testcase>
    </testsuite>
</testsuites>
