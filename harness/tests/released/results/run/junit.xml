<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="plugfest" tests="2" skipped="0" failures="1" errors="0" time="7.437">
    <testsuite name="plugfest" tests="2" skipped="0" errors="0" failures="1">
        <properties>
            <property name="kubernetes" value="1.34.3"/>
        </properties>
        <testcase name="s::fails::block" classname="s" time="1.069">
            <failure message="converges">converges: expected `{event: Never}`, but there was no such event
  at s/fails.yaml:4 `expect: {event: Never}`, after 0.1s
  rule: Every wait ends in time, rest is reached, and from then on the wanted state stays.
  what led to it:
    0.1s steps: expect: {event: Never} (line 4)
</failure>
        </testcase>
        <testcase name="s::passes::block" classname="s" time="1.058"/>
    </testsuite>
</testsuites>
