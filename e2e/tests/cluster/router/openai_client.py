"""The official client, through the router at argv[1], against the real vLLMs at the other arguments."""

import re
import sys
import time
import urllib.request

import openai

client = openai.OpenAI(base_url=f"http://{sys.argv[1]}/v1", api_key="unused", max_retries=0)
(model,) = [model.id for model in client.models.list()]
question = [{"role": "user", "content": "What is the capital of France?"}]


def total(name):
    scrapes = "".join(urllib.request.urlopen(f"http://{engine}/metrics").read().decode() for engine in sys.argv[2:])
    return sum(map(float, re.findall(rf"^vllm:{name}{{.*}} (\S+)$", scrapes, re.M)))


def refused(error, **request):
    try:
        client.chat.completions.create(**{"model": model, "messages": question, **request})
    except error as refusal:
        return refusal.body["message"]
    raise AssertionError(f"{request} was accepted")


ask = {"model": model, "messages": question, "max_tokens": 12, "temperature": 0}
whole = client.chat.completions.create(**ask).choices[0].message.content
pieces = [chunk.choices[0].delta.content or "" for chunk in client.chat.completions.create(**ask, stream=True)]
assert "Paris" in whole and "Paris" in "".join(pieces) and len(pieces) > 3, (whole, pieces)
assert client.completions.create(model=model, prompt="One, two,", max_tokens=2).usage.completion_tokens == 2
assert client.responses.create(model=model, input="Say hello.", max_output_tokens=16).output_text

assert "no engine serves" in refused(openai.NotFoundError, model="other")
assert "2048" in refused(openai.BadRequestError, max_tokens=100_000)

before = total("generation_tokens_total")
with client.chat.completions.create(**{**ask, "max_tokens": 1500}, stream=True, extra_body={"ignore_eos": True}) as stream:
    for _ in zip(range(5), stream):
        pass
    assert total("num_requests_running") == 1
while total("num_requests_running") > 0:
    time.sleep(0.2)
assert total("generation_tokens_total") - before < 1000, "the engine went on to the end"
