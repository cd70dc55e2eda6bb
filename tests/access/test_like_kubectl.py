"""For each kubeconfig and environment, real kubectl and we do the same, or both refuse.

The same means: the same server by the same proxy, as the same user and groups, in the same
namespace. The sandbox stands for several servers under several names. One is 0.0.0.0, which leads
to this machine and yet does not count as loopback.
"""

import base64
import json
import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
import trustme
import yaml

from specstatus.access import CredentialsError, load_credentials
from specstatus.client import Client
from specstatus.errors import ApiError
from tests.access.servers import answering, tunnel_to

REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
# It stores nothing, and its URL shows the namespace that kubectl chose.
NAMESPACED = {"apiVersion": "authorization.k8s.io/v1", "kind": "LocalSubjectAccessReview"}
V1 = "client.authentication.k8s.io/v1"
ANN, BOB = (f"system:serviceaccount:default:kubeconfig-{name}" for name in ("ann", "bob"))
EXPIRED = "e30." + base64.urlsafe_b64encode(b'{"exp":1}').decode() + ".e30"


def config(name="dev", cluster=None, user=None, context=None, **top):
    """A working kubeconfig, with changes. $WORDS stand for the `values` of the `world`."""
    cluster = {"server": "$SERVER", "certificate-authority": "$CA"} | (cluster or {})
    context = {"cluster": name, "user": name, "namespace": name} | (context or {})
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": "$ANN"} if user is None else user}],
        "contexts": [{"name": name, "context": context}],
    } | top


def case(expected, files=None, env=None, flags=None, **changes):
    """`expected` is the user's name, or `refused(...)`."""
    files = {"dev": config(**changes)} | (files or {})
    return SimpleNamespace(expected=expected, files=files, env=env or {}, flags=flags or {})


def refused(words):
    return re.compile(words)


def named(host):
    return {"server": f"https://{host}:$PORT", "tls-server-name": "127.0.0.1"}


def credential(version=V1, **status):
    return json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})


def plugin(script='printf %s "$1"', prints=None, **settings):
    prints = prints or credential(token="$BOB")
    run = {"command": "sh", "args": ["-c", script, "plugin", prints]}
    return {"exec": {"apiVersion": V1, "interactiveMode": "Never"} | run | settings}


def oidc(**settings):
    settings = {"idp-issuer-url": "$ISSUER", "client-id": "us"} | settings
    return {"auth-provider": {"name": "oidc", "config": settings}}


def proxied(proxy="http://$PROXY", host="0.0.0.0", **env):
    return case(ANN, env={"HTTPS_PROXY": proxy} | env, cluster=named(host))


def text(**changes):
    return yaml.safe_dump(config(**changes))


PROD = config("prod", named("localhost"), {"token": "$BOB"})
BOTH = {"KUBECONFIG": "dev:prod"}
ADMIN = {"token": "$ADMIN"}
CERTIFICATE = {"client-certificate": "$CERT", "client-key": "$KEY"}
NO_CA = {"certificate-authority": None}
NO_CURRENT = {"current-context": ""}
SCRIPT = f"#!/bin/sh\necho '{credential(token='$BOB')}'\n"
EXTENSION = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": 7}}
NEEDS_INFO = "case $KUBERNETES_EXEC_INFO in *'%s'*) printf %%s \"$1\";; *) exit 1;; esac"

CASES = {
    # Which files, and how they merge
    "one file": case(ANN),
    "the first current context wins": case(ANN, {"prod": PROD}, BOTH),
    "in either order": case(BOB, {"prod": PROD}, {"KUBECONFIG": "prod:dev"}),
    "the first to set one": case(BOB, {"prod": PROD}, BOTH, **NO_CURRENT),
    "the first entry wins whole": case(ANN, {"prod": config(user=ADMIN | {"as": "x"})}, BOTH),
    "a user from another file": case(BOB, {"prod": PROD}, BOTH, context={"user": "prod"}),
    "empty and absent files": case(ANN, {"empty": ""}, {"KUBECONFIG": ":empty:absent:dev:dev:"}),
    "a broken file in the list": case(refused("in prod, line"), {"prod": "a: ["}, BOTH),
    "--context": case(BOB, {"prod": PROD}, BOTH, {"context": "prod"}),
    "--context with no current one": case(ANN, flags={"context": "dev"}, **NO_CURRENT),
    "--kubeconfig": case(BOB, {"prod": PROD}, flags={"kubeconfig": "prod"}),
    "an absent --kubeconfig": case(refused("no such file"), flags={"kubeconfig": "absent"}),
    "the default file": case(BOB, {".kube/config": PROD}, {"KUBECONFIG": ""}),
    "an unknown --context": case(refused("no context named 'x'"), flags={"context": "x"}),
    "an unknown current context": case(refused("no context named"), **{"current-context": "x"}),
    "an unknown user": case(refused("no user named 'x'"), context={"user": "x"}),
    "a name used twice": case(refused("used twice"), users=config()["users"] * 2),
    "another kind of file": case(refused("Deployment"), kind="Deployment"),
    "no namespace": case(ANN, context={"namespace": None}),
    "no apiVersion or kind": case(ANN, apiVersion=None, kind=None),
    "fields that kubectl ignores": case(ANN, user={"token": "$ANN", "colour": "red"}),
    "a wrong type": case(refused("as-groups"), user=ADMIN | {"as": "x", "as-groups": "a"}),
    "JSON with tabs": case(ANN, {"dev": json.dumps(config(), indent="\t")}),
    "as Windows saves it": case(ANN, {"dev": "\ufeff" + text().replace("\n", "\r\n")}),
    "a date as a name": case(ANN, {"dev": text(name="2025-01-01").replace("'", "")}),
    "a second document": case(ANN, {"dev": text() + "---\n" + yaml.safe_dump(PROD)}),
    "paths beside the file that names them": case(
        BOB,
        {"sub/prod": config("prod", user={"tokenFile": "token"}), "sub/token": "$BOB\n"},
        {"KUBECONFIG": "dev:sub/prod"},
        context={"user": "prod"},
    ),
    # The server
    "a slash after the server": case(ANN, cluster={"server": "$SERVER/"}),
    "a name that the certificate lacks": case(
        refused("CERTIFICATE_VERIFY_FAILED"), cluster={"server": "https://localhost:$PORT"}
    ),
    "an inline authority": case(ANN, cluster=NO_CA | {"certificate-authority-data": "$B64_CA"}),
    "both authorities": case(
        refused("both set"), cluster={"certificate-authority-data": "$B64_CA"}
    ),
    "no authority": case(refused("CERTIFICATE_VERIFY_FAILED"), cluster=NO_CA),
    "a bad authority": case(refused("not a PEM"), cluster={"certificate-authority": "dev"}),
    "insecure": case(ANN, cluster=NO_CA | {"insecure-skip-tls-verify": True}),
    "insecure with an authority": case(refused("both"), cluster={"insecure-skip-tls-verify": True}),
    # The user
    "tokenFile before token": case(BOB, {"t": "$BOB"}, user={"token": "$ANN", "tokenFile": "t"}),
    "token if tokenFile is absent": case(ANN, user={"token": "$ANN", "tokenFile": "absent"}),
    "an absent tokenFile": case(refused("absent"), user={"tokenFile": "absent"}),
    "a wrong token": case(refused("Unauthorized"), user={"token": "wrong"}),
    "a token and a password": case(refused("both set"), user={"token": "$ANN", "password": "x"}),
    "no credentials": case(refused("anonymous"), user={}),
    "a certificate": case("carol", user=CERTIFICATE),
    "an inline certificate": case(
        "carol", user={"client-certificate-data": "$B64_CERT", "client-key-data": "$B64_KEY"}
    ),
    "a certificate with no key": case(refused("client-key"), user={"client-certificate": "$CERT"}),
    "a certificate and a token": case("carol", user=CERTIFICATE | {"token": "$ANN"}),
    "as": case("visitor", user=ADMIN | {"as": "visitor"}),
    "all of impersonation": case(
        "Zoë 李",
        user=ADMIN
        | {"as": "Zoë 李", "as-uid": "7", "as-groups": ["a", "b, c"]}
        | {"as-user-extra": {"example.com/scope 100%": ["x", "y"]}},
    ),
    "groups without as": case(refused("need `as`"), user=ADMIN | {"as-groups": ["a"]}),
    "as without permission": case(refused("impersonate"), user={"token": "$ANN", "as": "visitor"}),
    "oidc": case(BOB, user=oidc(**{"id-token": "$BOB"})),
    "oidc, expired": case(
        BOB, user=oidc(**{"id-token": EXPIRED, "refresh-token": "again", "client-secret": "s"})
    ),
    "oidc, not renewable": case(refused("refresh-token"), user=oidc(**{"id-token": EXPIRED})),
    "gcp": case(refused("auth-provider gcp"), user={"auth-provider": {"name": "gcp"}}),
    # Exec plugins
    "a plugin": case(BOB, user=plugin()),
    "a plugin's certificate": case(
        "carol",
        user=plugin('cat "$1"', "$CERT_CREDENTIAL"),
    ),
    "a token before a plugin": case(ANN, user=plugin() | {"token": "$ANN"}),
    "a certificate before a plugin": case("carol", user=plugin("exit 1") | CERTIFICATE),
    "a plugin beside the file": case(
        BOB,
        {"sub/dev": config(user=plugin(command="./login", args=None)), "sub/login": SCRIPT},
        {"KUBECONFIG": "sub/dev"},
    ),
    "a plugin runs in our folder": case(
        BOB,
        {"sub/dev": config(user=plugin("cat answer")), "answer": credential(token="$BOB")},
        {"KUBECONFIG": "sub/dev"},
    ),
    "a plugin's env": case(
        ANN, user=plugin('echo "$A"', env=[{"name": "A", "value": credential(token="$ANN")}])
    ),
    "a plugin is told of no terminal": case(BOB, user=plugin(NEEDS_INFO % '"interactive":false')),
    "a plugin is told of the cluster": case(
        BOB,
        cluster={"extensions": [EXTENSION]},
        user=plugin(
            NEEDS_INFO % '"certificate-authority-data":"$B64_CA","config":{"audience":7}',
            provideClusterInfo=True,
        ),
    ),
    "a plugin that needs a terminal": case(
        refused("Always"), user=plugin(interactiveMode="Always")
    ),
    "a plugin that fails": case(refused("exit code 3"), user=plugin("exit 3")),
    "a plugin that prints nonsense": case(refused("no ExecCredential"), user=plugin("echo hi")),
    "a plugin that gives nothing": case(refused("neither"), user=plugin(prints=credential())),
    "a plugin's other version": case(refused("answered in"), user=plugin(apiVersion=f"{V1}beta1")),
    "a withdrawn version": case(refused("v1alpha1"), user=plugin(apiVersion=f"{V1}alpha1")),
    "a missing plugin": case(
        refused("absent is not installed. Run brew install absent"),
        user=plugin(command="absent", installHint="Run\n  brew install absent\n"),
    ),
    # Proxies
    "HTTPS_PROXY": proxied(),
    "a name that only the proxy knows": proxied(host="cluster.invalid"),
    "https_proxy": proxied("", https_proxy="http://$PROXY"),
    "upper case first": proxied(https_proxy="http://x:y@$PROXY"),
    "HTTP_PROXY is not for https": proxied("", HTTP_PROXY="http://$PROXY"),
    "a proxy with no scheme": proxied("$PROXY"),
    "a proxy with a password": proxied("http://me:p%40ss%3A%C3%A9@$PROXY"),
    "loopback is never proxied": proxied(host="127.0.0.1"),
    "nor is localhost": proxied(host="localhost"),
    "NO_PROXY": proxied(NO_PROXY="example.com, 0.0.0.0"),
    "no_proxy with a range": proxied(no_proxy="0.0.0.0/8"),
    "NO_PROXY=*": proxied(NO_PROXY="*"),
    "NO_PROXY with the port": proxied(NO_PROXY="0.0.0.0:$PORT"),
    "NO_PROXY with another port": proxied(NO_PROXY="0.0.0.0:1"),
    "NO_PROXY with part of a name": proxied(host="cluster.invalid", NO_PROXY="ter.invalid"),
    "NO_PROXY with subdomains only": proxied(host="cluster.invalid", NO_PROXY=".cluster.invalid"),
    "proxy-url, whatever NO_PROXY says": case(
        ANN, env={"NO_PROXY": "*"}, cluster={"proxy-url": "http://me:pass@$PROXY"}
    ),
    "an https proxy": case(ANN, cluster={"proxy-url": "https://$TLS_PROXY"}),
    "an ftp proxy": case(refused("ftp proxy"), cluster={"proxy-url": "ftp://$PROXY"}),
}


@pytest.fixture(scope="module")
def world(sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    values = {"SERVER": sandbox.server, "PORT": sandbox.port, "CA": sandbox.authority}
    values["ADMIN"] = dict(sandbox.api.credentials.headers)["Authorization"].split()[1]
    for name in ("ann", "bob"):
        sandbox.kubectl("create", "serviceaccount", f"kubeconfig-{name}")
        values[name.upper()] = sandbox.service_account_token("default", f"kubeconfig-{name}")
    key = (sandbox.folder / "ca.key").read_bytes()
    authority = trustme.CA.from_pem(sandbox.authority.read_bytes(), key)
    carol = authority.issue_cert("carol.invalid", common_name="carol", organization_name="staff")
    pair = {"CERT": carol.cert_chain_pems[0].bytes(), "KEY": carol.private_key_pem.bytes()}
    issued = {"clientCertificateData": pair["CERT"].decode(), "clientKeyData": pair["KEY"].decode()}
    more = {"CA": sandbox.authority.read_bytes(), "CERT_CREDENTIAL": credential(**issued).encode()}
    for name, content in (pair | more).items():
        (folder / name).write_bytes(content)
        values |= {name: folder / name, f"B64_{name}": base64.b64encode(content).decode()}

    def identity_provider(request):
        if request.command == "GET":
            return 200, json.dumps({"token_endpoint": f"{issuer.url}/token"}).encode()
        assert parse_qs(request.body.decode())["refresh_token"] == ["again"]
        assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"us:s").decode()
        tokens = {"access_token": "unused", "id_token": values["BOB"]}
        return 200, json.dumps(tokens).encode(), {"Content-Type": "application/json"}

    with (
        tunnel_to(sandbox.port) as proxy,
        tunnel_to(sandbox.port, sandbox.certificate) as tls_proxy,
        answering(identity_provider) as issuer,
    ):
        values |= {"PROXY": proxy.address, "TLS_PROXY": tls_proxy.address, "ISSUER": issuer.url}

        def fill(template):
            return re.sub(r"\$(\w+)", lambda word: str(values.get(word[1], word[0])), template)

        def tunnels():
            seen = {*proxy.seen, *tls_proxy.seen}
            proxy.seen, tls_proxy.seen = [], []
            return seen

        yield SimpleNamespace(fill=fill, tunnels=tunnels, cache=folder / "cache")
    sandbox.kubectl("delete", "serviceaccount", "kubeconfig-ann", "kubeconfig-bob")


def by_kubectl(sandbox, world, flags):
    Path("reviews.yaml").write_text(yaml.safe_dump_all([REVIEW, NAMESPACED]))
    command = [sandbox.kubectl_path, "create", "-f=reviews.yaml", "--validate=false", "-o=json"]
    command += ["-v=6", f"--cache-dir={world.cache}", *(f"--{n}={v}" for n, v in flags.items())]
    run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    if not run.stdout.startswith("{"):
        return run.stderr
    review, _ = json.JSONDecoder().raw_decode(run.stdout)
    url = re.search(r"(https://[^/]+)/apis/authorization.k8s.io/v1/namespaces/([^/]+)/", run.stderr)
    return *url.groups(), review["status"]["userInfo"], world.tunnels()


def by_us(world, flags):
    try:
        credentials = load_credentials(**flags)
        review = Client(credentials).create(f"/apis/{REVIEW['apiVersion']}/selfsubjectreviews", {})
    except (CredentialsError, ApiError) as error:
        return str(error)
    return credentials.server, credentials.namespace, review["status"]["userInfo"], world.tunnels()


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
@pytest.mark.parametrize("name", CASES)
def test_kubectl_and_we_agree(sandbox, world, tmp_path, monkeypatch, name):
    given = CASES[name]
    for file, content in given.files.items():
        path = tmp_path / file
        path.parent.mkdir(exist_ok=True)
        content = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        path.write_bytes(world.fill(content).encode())
        path.chmod(0o700)
    monkeypatch.chdir(tmp_path)
    # With no usable context kubectl tries localhost:8080, unless KUBERNETES_MASTER says otherwise.
    env = {"HOME": os.fspath(tmp_path), "KUBECONFIG": "dev", "KUBERNETES_MASTER": "$SERVER"}
    for variable, value in (env | given.env).items():
        monkeypatch.setenv(variable, world.fill(value))
    world.tunnels()

    ours = by_us(world, given.flags)  # First, since kubectl may rewrite the file.
    theirs = by_kubectl(sandbox, world, given.flags)

    if isinstance(given.expected, re.Pattern):
        assert isinstance(theirs, str), theirs
        assert isinstance(ours, str), ours
        assert given.expected.search(ours), ours
        assert "\n" not in ours
    else:
        assert ours == theirs
        assert ours[2]["username"] == given.expected
