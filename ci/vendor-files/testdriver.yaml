StorageClass: {FromName: true}
ShortName: vendor
DriverInfo:
  Name: vendor.plugfest.test
  SupportedSizeRange: {Min: 32Mi}
  Capabilities: {persistence: true, block: false}
