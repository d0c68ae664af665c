from xml.etree import ElementTree

import pytest
import redfish
from running import MODEL, eventually

CDU = "/redfish/v1/ThermalEquipment/CDUs/0"


def links_in(value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from [inner] if key in ("@odata.id", "DataSourceUri") else links_in(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from links_in(inner)


def log_in(server, auth="session", password="any"):
    client = redfish.redfish_client(base_url=server.url, username="operator", password=password, max_retry=0)
    client.login(auth=auth)
    return client


def walk(client):
    tree, to_visit = {}, ["/redfish/v1"]
    while to_visit:
        if (path := to_visit.pop()) in tree:
            continue
        response = client.get(path)
        assert (response.status, response.dict["@odata.id"]) == (200, path)
        assert {"@odata.type", "Name"} <= response.dict.keys()
        tree[path] = response.dict
        to_visit += links_in(response.dict)
    return tree


def of_type(tree, kind):
    return [resource for resource in tree.values() if resource["@odata.type"].endswith("." + kind)]


@pytest.mark.parametrize("auth", ["session", "basic"])
def test_the_tree_has_the_racks_parts(start, auth):
    server = start("up", MODEL, "--workers", "tp1", "--racks", "2", key="sesame")
    client = log_in(server, auth, "sesame")
    tree = walk(client)
    kinds = ("CoolingUnit", "Pump", "CoolantConnector", "LeakDetector", "PowerDistribution", "Chassis")
    assert [len(of_type(tree, kind)) for kind in kinds] == [2, 4, 4, 36, 16, 2]
    assert client.patch(CDU, body={"Name": "mine"}).status == 405
    assert client.get(CDU + "9").status == 404
    client.logout()
    with pytest.raises(redfish.rest.v1.InvalidCredentialsError):
        log_in(server, auth, "wrong")


def test_the_odata_documents_describe_the_tree_without_a_login(start):
    server = start("up", MODEL, "--workers", "tp1", key="sesame")
    tree = walk(log_in(server, password="sesame"))
    nobody = {"Authorization": ""}
    response = server.open("GET", "/redfish/v1/$metadata", None, nobody).getresponse()
    assert (response.status, response.headers["Content-Type"]) == (200, "application/xml")
    metadata = ElementTree.parse(response)
    files = {
        include.get("Namespace"): reference.get("Uri").rsplit("/", 1)[1]
        for reference in metadata.findall("{http://docs.oasis-open.org/odata/ns/edmx}Reference")
        for include in reference
    }
    used = [resource["@odata.type"][1:] for resource in tree.values()]
    for name in (*used, metadata.find(".//{*}EntityContainer").get("Extends")):
        assert files[name.rsplit(".", 1)[0]] == name.split(".")[0] + "_v1.xml"

    status, document = server.call("GET", "/redfish/v1/odata", None, nobody)
    assert (status, document["@odata.context"]) == (200, "/redfish/v1/$metadata")
    assert {entry["url"].rstrip("/") for entry in document["value"]} == set(links_in(tree["/redfish/v1"]))
    assert server.call("DELETE", "/redfish/v1/odata", None, nobody)[0] == 405


def test_an_air_cooled_system_has_no_cdu(start):
    tree = walk(log_in(start("up", MODEL, "--workers", "tp1", "--system", "hgx-h100")))
    assert of_type(tree, "Chassis")
    assert not of_type(tree, "CoolingUnit")


def test_the_facilitys_water_carries_the_heat(start):
    server = start(
        "up", "llama-3.1-70b", "--workers", "4xtp2", "--clients", "4", "--osl", "5000", "--speedup", "50"
    )
    eventually(lambda: server.state()["time_s"] > 200)
    client = log_in(server)
    water = client.get(CDU + "/PrimaryCoolantConnectors/0").dict
    # 4.18 kJ for each litre and kelvin.
    carried = (
        water["FlowLitersPerMinute"]["Reading"] / 60 * 4.18 * water["DeltaTemperatureCelsius"]["Reading"]
    )
    assert carried == pytest.approx(server.state()["racks"][0]["liquid_kw"], rel=0.05)
    coolant = client.get(CDU + "/SecondaryCoolantConnectors/0").dict
    assert coolant["SupplyPressurekPa"]["Reading"] > coolant["ReturnPressurekPa"]["Reading"]


def test_faults_show(slow):
    for part in ("pump:1", "leak:3", "shelf:2"):
        slow.fail(part)
    tree = walk(log_in(slow))
    critical = {
        path for path, resource in tree.items() if resource.get("Status", {}).get("Health") == "Critical"
    }
    assert critical == {
        CDU + "/Pumps/1",
        CDU + "/LeakDetection",
        CDU + "/LeakDetection/LeakDetectors/3",
        "/redfish/v1/PowerEquipment/PowerShelves/2",
    }
    assert tree[CDU]["Status"]["Health"] == "Warning"
    assert tree["/redfish/v1/Chassis/Rack0/PowerSubsystem"]["CapacityWatts"] == 7 * 33_000


def test_a_racks_health_rolls_up_its_own_parts(start):
    server = start("up", MODEL, "--workers", "tp1", "--racks", "2")

    def rollups():
        racks = [server.call("GET", f"/redfish/v1/Chassis/Rack{rack}")[1] for rack in (0, 1)]
        return [rack["Status"]["HealthRollup"] for rack in racks]

    assert rollups() == ["OK", "OK"]
    server.fail("shelf:9")
    eventually(lambda: rollups() == ["OK", "Warning"])
    server.fail("gpu:5")
    eventually(lambda: rollups() == ["Warning", "Warning"])
    server.fail("leak:20")
    eventually(lambda: rollups() == ["Warning", "Critical"])
